// The direct methods on matrices that need their scales, pivots, orderings and threads.
#include <sched.h>

#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <csignal>
#include <cstdlib>
#include <vector>

#include "support/pivoting_systems.hpp"
#include "support/triplets.hpp"

namespace spgrad::test {
namespace {

Methods methods_for(Kind kind) {
  if (!is_hermitian(kind)) return {Method::automatic, Method::lu};
  return {Method::automatic, Method::ldl, Method::lu};
}

// A chain, with rows or columns of ones at its end.
CsrTensor bordered(Index n, Index border, bool has_rows, bool has_cols) {
  Triplets a(n);
  for (Index i = 0; i < n - border; ++i) {
    a.add(i, i, 2);
    if (i > 0) a.add(i, i - 1, -1);
    if (i > 0) a.add(i - 1, i, -1);
    for (Index k = 0; k < border; ++k) {
      const double weight = 1 + static_cast<double>(k * (i % (k + 2)));
      if (has_rows) a.add(n - 1 - k, i, weight);
      if (has_cols) a.add(i, n - 1 - k, weight);
    }
  }
  for (Index k = 0; has_rows != has_cols && k < border; ++k) a.add(n - 1 - k, n - 1 - k, 1);
  return a.matrix(DType::float64);
}

void expect_recovers(const CsrTensor& a, const SolveOptions& options, double allowed) {
  const Tensor known = Random(1).tensor({a.shape()[0]}, {a.dtype()});
  const Tensor b = matmul(a, known).requires_grad_();
  const Tensor x = solve(a, b, options);
  expect_near(x, known, allowed);
  expect_near(grad(x, {b}, matmul(conj(a).transpose(), known))[0], known, allowed);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(pivoting)

BOOST_AUTO_TEST_CASE(random_systems_match_a_dense_inverse) {
  const char* asked = std::getenv("SPGRAD_SEEDS");
  for (int seed = 0; seed < (asked != nullptr ? std::stoi(asked) : 12); ++seed) {
    for (const Kind kind : all_kinds) {
      Random random(seed);
      const DType dtype = seed % 3 == 0 ? DType::complex128 : DType::float64;
      const Index n = 2 + 2 * random.below(40);
      const CsrTensor plain =
          pivoting_system(random, kind, dtype, n, 1 + random.below(3), 1 + random.below(n));
      const Tensor inverse = invert(plain.to_dense()).inverse;
      const Tensor b = random.tensor({n, 1 + random.below(30)}, {dtype});
      // In units that differ by up to 10²⁰ or so.
      const auto units = [&] {
        return exp(random.tensor({n, 1}, {DType::float64}) * (seed % 4 * 6)).to(dtype);
      };
      const Tensor rows = units();
      const Tensor cols = is_hermitian(kind) ? rows : units();
      const CsrTensor a = plain * (rows * cols.transpose());
      subcase(text("seed ", seed, ", kind ", static_cast<int>(kind)), [&] {
        for_methods(methods_for(kind), [&](Method method) {
          const Tensor scaled_b = (b * rows).requires_grad_();
          const Tensor x = solve(a, scaled_b, {.method = method}) * cols;
          expect_near(x, oracle::product(inverse, b), 1e-8);
          expect_near(grad(x, {scaled_b}, b)[0] * rows,
                      oracle::product(conj(inverse).transpose(), b), 1e-8);
        });
      });
    }
  }
}

// Nodes of two to four unknowns are ordered as one.
BOOST_AUTO_TEST_CASE(a_mesh_with_several_unknowns_at_each_node) {
  const CooTensor mesh = cube(12, 1).to_coo();
  const auto weights = mesh.values().to_vector<double>();
  const auto first_of = [](Index node) { return node * 3 - (node % 3 == 1 ? 1 : 0); };
  Triplets a(first_of(mesh.shape()[0]));
  for (Index e = 0; e < mesh.nnz(); ++e) {
    const Index row = mesh.row_indices()[e];
    const Index col = mesh.col_indices()[e];
    for (Index i = first_of(row); i < first_of(row + 1); ++i) {
      for (Index j = first_of(col); j < first_of(col + 1); ++j)
        a.add(i, j, i == j ? 4 * weights[e] : weights[e] / 2);
    }
  }
  for_methods({Method::cholesky, Method::lu}, [&](Method method) {
    expect_recovers(a.matrix(DType::float64), {.method = method}, 1e-12);
  });
}

BOOST_AUTO_TEST_CASE(the_bits_do_not_depend_on_the_threads) {
  const RestoreRuntime restore;
  Random random(1);
  const std::vector<CsrTensor> matrices{
      cube(22, 0.1), cube(14, -1.5), cube(14, 0.5, 0.1),
      pivoting_system(random, Kind::saddle_point, DType::float64, 3000, 2, 60),
      pivoting_system(random, Kind::scrambled, DType::float64, 900, 3, 400)};
  for (const CsrTensor& known : matrices) {
    const auto results = [&](int threads) {
      set_num_threads(threads);
      const Tensor values = known.values().clone().requires_grad_();
      const Factorization factors =
          factorize(csr(known.row_offsets(), known.col_indices(), values, known.shape()));
      const Tensor b = Random(2).tensor({known.shape()[0], 25}, {DType::float64});
      const Tensor x = factors.solve(b);
      std::vector<Tensor> all{x.reshape({-1}), grad(x, {values}, b)[0]};
      if (factors.method() == Method::cholesky) {
        all.push_back(factors.inverse_diagonal());
        all.push_back(grad(sum(all.back()), {values})[0]);
      }
      return cat(all, 0).to_vector<double>();
    };
    const std::vector<double> alone = results(1);
    for (const int threads : {2, 7}) expect(results(threads) == alone, text(threads, " threads"));
  }
}

// Partial pivoting doubles the last column at each step.
BOOST_AUTO_TEST_CASE(growth_leads_to_a_safer_factorisation) {
  for (const Index n : {40, 70, 300}) {
    Triplets wilkinson(n);
    for (Index i = 0; i < n; ++i) {
      for (Index j = 0; j < i; ++j) wilkinson.add(i, j, -1);
      wilkinson.add(i, n - 1, 1);
      if (i < n - 1) wilkinson.add(i, i, 1);
    }
    // Two-point boundary values by multiple shooting (Wright, 1993).
    Triplets shooting(20 * n);
    for (Index i = 0; i < 20 * n; ++i) {
      shooting.add(i, i, 1);
      if (i < 2) shooting.add(i, 20 * n - 2 + i, 1);
      if (i >= 2) shooting.add(i, i - 2, -0.994);
      if (i >= 2) shooting.add(i, (i - 2) ^ 1, -0.290);
    }
    for (const Triplets& a : {wilkinson, shooting}) {
      expect_recovers(a.matrix(DType::float64), {}, 1e-11);
      expect_recovers(a.matrix(DType::float64).transpose(), {}, 1e-11);
    }
  }
}

// Factors that filled in would take 800 MB.
BOOST_AUTO_TEST_CASE(a_few_dense_rows_and_columns_cost_little) {
  const RestoreRuntime restore;
  set_allocation_limit(std::size_t{16} << 20);
  for (const Index border : {1, 4}) {
    for_methods({Method::automatic, Method::lu}, [&](Method method) {
      expect_recovers(bordered(10'000, border, true, false), {.method = method}, 1e-4);
      expect_recovers(bordered(10'000, border, false, true), {.method = method}, 1e-4);
      expect_recovers(bordered(10'000, border, true, true), {.method = method}, 1e-4);
    });
  }
}

// Its pattern and its transpose's have nothing in common, and together they would fill in.
BOOST_AUTO_TEST_CASE(shuffled_rows_cost_little) {
  const RestoreRuntime restore;
  set_allocation_limit(std::size_t{16} << 20);
  Random random(1);
  const CsrTensor a = pivoting_system(random, Kind::scrambled, DType::float64, 20'000, 1, 2);
  expect_recovers(a, {}, 1e-7);
  // Other values, which match the rows in another way.
  expect_recovers(a.with_values(a.values() * (1 + abs(random.tensor({a.nnz()}, {DType::float64})))),
                  {}, 1e-6);
}

// Late in an interior-point method. Scaling lifts the tiny diagonals, whose pivots then swamp the
// large ones without a trace in the refinement's steps.
BOOST_AUTO_TEST_CASE(a_saddle_point_with_tiny_and_huge_diagonals) {
  const auto kkt = [](const std::vector<double>& d, const std::vector<double>& b, double sign) {
    Triplets a(8);
    for (Index i = 0; i < 16; ++i) {
      if (i < 4) a.add(i, i, d[i]);
      if (b[i] != 0) a.add(i % 4, 4 + i / 4, b[i]);
      if (b[i] != 0) a.add(4 + i / 4, i % 4, sign * b[i]);
    }
    return a.matrix(DType::float64);
  };
  const CsrTensor symmetric =
      kkt({1e12, 1e12, 1e-12, 1e-12}, {0, 1, 0, -8, 0, 0, 0, 5, -1, 1, 9, 0, 0, 0, 1, 0}, 1);
  const CsrTensor skew =
      kkt({1e-12, 1e12, 1e-12, 1e12}, {-1, -1, 0, 0, 1, 0, 0, -1, -1, 0, -3, 0, 0, 1, -1, 0}, -1);
  for (const Index width : {1, 3}) {
    const Tensor b = ones({8, width}, {DType::float64});
    const auto columns = [&](const std::vector<double>& x) { return b * tensor(x).unsqueeze(1); };
    for_methods({Method::automatic, Method::lu}, [&](Method method) {
      expect_near(solve(symmetric, b, {.method = method}),
                  columns({10.6, 2.6, 1, 0.2, -1.32e13, -2.112e13, 1.06e13, -9.54e13}), 1e-10);
      expect_near(solve(skew, b, {.method = method}),
                  columns({2.5, -1.5, -0.5, 3.5, 6e12, 3.5e12, -2.5e12, 7.5e12}), 1e-10);
    });
  }
}

// On its scales the first diagonal is a fine pivot, and the error that it leaves is tiny.
BOOST_AUTO_TEST_CASE(a_negligible_diagonal_is_not_trusted_as_a_pivot) {
  for (const double tiny : {1e-20, 1e-35, 1e-100}) {
    for (const double below : {3.0, 700.0}) {
      const Tensor known = Random(1).tensor({2, 40}, {DType::float64});
      const CsrTensor a = square(2, {tiny, 3, below, 0});
      expect_near(solve(a, matmul(a, known) / 7), known / 7, 1e-10);
    }
  }
}

BOOST_AUTO_TEST_CASE(flows_through_nearly_open_and_nearly_shut_pipes) {
  constexpr Index side = 8;
  constexpr Index pipes = 2 * side * (side - 1);
  for (int seed = 0; seed < 20; ++seed) {
    Random random(seed);
    Triplets network(pipes + side * side - 1);
    Index pipe = 0;
    for (Index node = 1; node < side * side; ++node) {
      for (const Index stride : {Index{1}, side}) {
        if (node / stride % side == 0) continue;
        network.add(pipe, pipe, random.below(5) < 3 ? 1e-10 : 1e10);
        for (const Index end : {node, node - stride}) {
          if (end == 0) continue;  // the ground
          network.add(pipe, pipes + end - 1, end == node ? 1 : -1);
          network.add(pipes + end - 1, pipe, end == node ? 1 : -1);
        }
        ++pipe;
      }
    }
    const CsrTensor a = network.matrix(DType::float64);
    const Tensor b = random.tensor({a.shape()[0]}, {DType::float64});
    const Tensor x = solve(a, b);
    const Tensor sizes = matmul(a.with_values(abs(a.values())), abs(x)) + abs(b);
    BOOST_TEST(sum(abs(b - matmul(a, x)) / sizes).item<double>() < 1e-11);
  }
}

// With its transpose, each of these would fill in. The second has cycles of two, and shuffled rows.
BOOST_AUTO_TEST_CASE(a_block_triangular_matrix_has_no_fill) {
  const RestoreRuntime restore;
  set_allocation_limit(std::size_t{32} << 20);
  constexpr Index n = 10'000;
  for (const bool is_plain : {true, false}) {
    Random random(1);
    Triplets a(n);
    for (Index i = 0; i < n; ++i) {
      const Index row = is_plain ? i : i * 7919 % n;
      a.add(row, i, 1);
      if (!is_plain) a.add(row, i ^ 1, 0.25);
      for (int k = 0; k < 4 && i > 0; ++k) a.add(row, random.below(i), -0.125);
    }
    const CsrTensor matrix = a.matrix(is_plain ? DType::float64 : DType::complex128);
    const CsrTensor turned = matrix * (is_plain ? Scalar(1) : Scalar(Complex(1, 2)));
    const Tensor known = random.tensor({n, 3}, {matrix.dtype()});
    expect_near(solve(turned, matmul(turned, known)), known, 1e-13);
    expect_recovers(turned, {}, 1e-13);
  }
}

// Every leaf would be delayed until the hub's front, which would take 400 MB.
BOOST_AUTO_TEST_CASE(weak_leaves_do_not_pile_up_at_a_hub) {
  const RestoreRuntime restore;
  set_allocation_limit(std::size_t{64} << 20);
  constexpr Index leaves = 10'000;
  for (const Index others : {Index{0}, 2 * leaves}) {
    for (const double diagonal : {0.0, 1e-20}) {
      Triplets star(1 + leaves + others);
      for (Index i = 0; i <= leaves + others; ++i) {
        const bool is_leaf = i > 0 && i <= leaves;
        star.add(i, i, is_leaf ? diagonal : 1);
        if (is_leaf) star.add(0, i, 1);
        if (is_leaf) star.add(i, 0, 1);
      }
      const CsrTensor a = star.matrix(DType::float64);
      // The hub has 0, and so each leaf has its b over its diagonal.
      std::vector<double> x(1 + leaves + others, 0);
      x[1] = 1e20;
      x[2] = -1e20;
      const Tensor b = tensor(x) * 1e-20;
      if (diagonal == 0) {
        expect_mentions(EXPECT_ERROR(SolveError, "solve", solve(a, b)), {"singular"});
      } else {
        expect_near(solve(a, b), tensor(x), 1e-10);
      }
    }
  }
}

// The adjacency matrix of a square grid has as many null vectors as the grid has rows.
BOOST_AUTO_TEST_CASE(many_null_vectors_are_found_by_the_factorisation) {
  for (const Index side : {10, 100}) {
    Triplets grid(side * side);
    for (Index node = 0; node < side * side; ++node) {
      for (const Index stride : {Index{1}, side}) {
        if (node / stride % side > 0) grid.add(node, node - stride, -1);
        if (node / stride % side > 0) grid.add(node - stride, node, -1);
      }
    }
    expect_mentions(EXPECT_ERROR(SolveError, "factorize", factorize(grid.matrix(DType::float64))),
                    {"singular"});
  }
}

BOOST_AUTO_TEST_CASE(a_factor_that_cannot_fit_names_its_size_and_a_method) {
  const RestoreRuntime restore;
  const Tensor b = ones({8000}, {DType::float64});
  for (const bool is_analysed : {false, true}) {
    for (const double drift : {0.0, 0.1}) {
      set_allocation_limit(std::size_t{1} << 30);
      const CsrTensor a = cube(20, 1, drift);
      if (is_analysed) solve(a, b);
      set_allocation_limit(std::size_t{4} << 20);
      expect_mentions(EXPECT_ERROR(MemoryError, "solve", solve(a, b)),
                      {"8000 unknowns", "GB", "4194304", drift == 0 ? "cg" : "gmres"});
    }
  }
}

BOOST_AUTO_TEST_CASE(ordering_leaves_the_host_alone) {
  struct sigaction before {
  }, after{};
  sigaction(SIGABRT, nullptr, &before);
  cpu_set_t cores_before, cores_after;
  sched_getaffinity(0, sizeof cores_before, &cores_before);
  std::srand(7);
  const int expected = std::rand();
  std::srand(7);
  expect_recovers(cube(24, 0.1), {}, 1e-12);
  BOOST_TEST(std::rand() == expected);
  sigaction(SIGABRT, nullptr, &after);
  expect(before.sa_handler == after.sa_handler, "the handler");
  sched_getaffinity(0, sizeof cores_after, &cores_after);
  expect(CPU_EQUAL(&cores_before, &cores_after), "the affinity");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
