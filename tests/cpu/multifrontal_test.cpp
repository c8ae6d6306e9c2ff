// The factors themselves, on every instruction set. Through `solve`, refinement and the safer
// factorisation would hide a fault in them.
#include <boost/test/unit_test.hpp>

#include "solvers/direct/factorise.hpp"
#include "solvers/direct/matching.hpp"
#include "solvers/direct/symbolic/elimination_tree.hpp"
#include "solvers/direct/symbolic/ordering.hpp"
#include "support/pivoting_systems.hpp"
#include "tests/cpu/targets_and_operands.hpp"

namespace spgrad::test {
namespace {

detail::SquareMatrix square_matrix(const CsrTensor& a) {
  return {*parts_of(a).pattern, a.values(), a.values(), "the matrix"};
}

double largest(const Tensor& x) {
  const auto elements = x.to_vector<Complex>();
  return std::abs(*std::ranges::max_element(elements, {}, [](Complex z) { return std::abs(z); }));
}

template <class W>
void expect_stable(const CsrTensor& a, const detail::Factorised& factorised) {
  expect(!factorised.why_singular, factorised.why_singular.value_or(""));
  if (!factorised.factors) return;
  for (const Index width : {1, 5, 29}) {
    const Tensor b = Random(width).tensor({a.shape()[0], width}, {a.dtype()});
    for (const bool adjoint : {false, true}) {
      const Tensor x = b.clone();
      const detail::Block<W> block{detail::elements<W>(detail::column_of(x)), width, width};
      factorised.as<W>().solve(block, {detail::elements<W>(detail::column_of(b)), width, width},
                               adjoint);
      const Tensor residual = b - matmul(adjoint ? conj(a).transpose() : a, x);
      const double error = largest(residual) / (largest(a.values()) * largest(x));
      expect(error < 1e-10, text("a backward error of ", error, " at width ", width));
    }
  }
}

void expect_every_factorisation_stable(const CsrTensor& a, Kind kind) {
  const detail::SquareMatrix matrix = square_matrix(a);
  matrix.visit([&]<class W>(const W* /*values*/) {
    if (kind == Kind::definite) expect_stable<W>(a, detail::factorise(matrix, Method::cholesky));
    if (is_hermitian(kind)) expect_stable<W>(a, detail::factorise(matrix, Method::ldl));
    expect_stable<W>(a, detail::factorise(matrix, Method::lu));
    for (const int level : {1, 2})
      expect_stable<W>(a, detail::factorise(matrix, Method::lu, level));
  });
}

// The entries of each column of L, by eliminating a dense pattern.
std::vector<std::int32_t> count_densely(const detail::Graph& graph,
                                        const detail::IndexVector& order) {
  const Index n = graph.size();
  const detail::IndexVector places = detail::inverse_permutation(order);
  std::vector<std::vector<bool>> filled(n, std::vector<bool>(n));
  std::vector<std::int32_t> counts(n, 1);
  for (Index col = 0; col < n; ++col) {
    for (const std::int32_t vertex : graph.neighbours_of(order[col]))
      filled[col][places[vertex]] = true;
    for (Index i = col + 1; i < n; ++i) {
      if (!filled[col][i]) continue;
      ++counts[col];
      for (Index j = i + 1; j < n; ++j) filled[i][j] = filled[i][j] || filled[col][j];
    }
  }
  return counts;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(multifrontal)

BOOST_AUTO_TEST_CASE(small_fronts_are_stable) {
  for (const DType dtype : {DType::float64, DType::complex128}) {
    for (const Kind kind : all_kinds) {
      for (int seed = 0; seed < 8; ++seed) {
        Random random(seed);
        const Index n = 2 + 2 * random.below(60);
        const CsrTensor a =
            pivoting_system(random, kind, dtype, n, 1 + seed % 3, 1 + random.below(20));
        subcase(text(dtype, ", kind ", static_cast<int>(kind), ", seed ", seed),
                [&] { on_every_target([&] { expect_every_factorisation_stable(a, kind); }); });
      }
    }
  }
}

// Their fronts take several windows of pivots.
BOOST_AUTO_TEST_CASE(large_fronts_are_stable) {
  for (const DType dtype : {DType::float64, DType::complex128}) {
    for (const Kind kind : all_kinds) {
      Random random(1);
      const CsrTensor a = pivoting_system(random, kind, dtype, 520, 5, 400);
      subcase(text(dtype, ", kind ", static_cast<int>(kind)), [&] {
        expect_every_factorisation_stable(a, kind);
        if (kind == Kind::hollow) {
          on_every_target([&] { expect_every_factorisation_stable(a, kind); });
        }
      });
    }
  }
}

// The answers go through the precise residuals, and the gradient through selected inversion.
BOOST_AUTO_TEST_CASE(refinement_and_inversion_agree_on_every_target) {
  for (const DType dtype : {DType::float64, DType::complex128}) {
    const CooTensor a = laplacian(7, 6, {dtype}, 0x1p-40);
    const CsrTensor easy = laplacian(7, 6, {dtype}, 1).to_csr().requires_grad_();
    const Tensor inverse =
        oracle::gather(entries_of(easy.to_coo()), invert(easy.detach().to_dense()).inverse);
    on_every_target([&] {
      for (const Index width : {1, 13}) {
        const Tensor x = Random(1).tensor({1, width}, {dtype}).expand({42, width});
        expect_near(solve(a, x * 0x1p-40), x, 1e-12);
      }
      expect_near(grad(logdet(easy), {easy.values()})[0], inverse, 1e-13);
    });
  }
}

BOOST_AUTO_TEST_CASE(the_predicted_fill_is_exact_in_either_order) {
  for (int seed = 0; seed < 6; ++seed) {
    Random random(seed);
    const CsrTensor a =
        pivoting_system(random, Kind::unsymmetric, DType::float64, 600, 1 + seed % 2, 30);
    const detail::Graph graph(parts_of(a).pattern->view(), {});
    const auto separators =
        seed < 3 ? detail::Separators::level_sets : detail::Separators::multilevel;
    const auto dissected = detail::dissection_order(graph, separators);
    BOOST_TEST_REQUIRE(dissected.has_value());
    expect(dissected == detail::dissection_order(graph, separators), "the same order again");
    for (const auto& order : {detail::minimum_degree_order(graph), *dissected}) {
      const detail::EliminationTree tree(graph, order);
      expect(std::ranges::equal(tree.counts, count_densely(graph, tree.vertices)), "the counts");
    }
  }
}

// Which proves that no other order has a product much larger.
BOOST_AUTO_TEST_CASE(matched_entries_are_the_largest_once_scaled) {
  for (int seed = 0; seed < 10; ++seed) {
    Random random(seed);
    const CsrTensor plain = pivoting_system(random, Kind::scrambled, DType::float64, 60, 3, 60);
    const CsrTensor a = plain.with_values(exp(random.tensor({plain.nnz()}, {DType::float64}) * 10));
    const auto matching = detail::match_rows(square_matrix(a));
    BOOST_TEST_REQUIRE((matching && matching->scales));
    const auto dense = a.to_dense().to_vector<double>();
    for (Index col = 0; col < 60; ++col) {
      for (Index row = 0; row < 60; ++row) {
        const double scaled =
            dense[row * 60 + col] * matching->scales->rows[row] * matching->scales->cols[col];
        expect(scaled < 2.3 && (row != matching->row_sources[col] || scaled >= 0.5), text(scaled));
      }
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
