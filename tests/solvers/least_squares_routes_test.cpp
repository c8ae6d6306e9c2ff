// `lstsq` on problems that are hard, or large enough for each route. Their data are exact in
// binary, so their answers are known.
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <vector>

#include "support/linear_systems.hpp"

namespace spgrad::test {
namespace {

const Options real_doubles{DType::float64};

Tensor whole_reals(Index n, std::uint64_t seed) {
  return Random(seed).tensor({n}, {DType::int32}).to(DType::float64);
}

CsrTensor stacked(const CsrTensor& top, const CsrTensor& bottom) {
  return bmat<CsrTensor>({{top}, {bottom}});
}

CsrTensor row_of_ones(Index n) { return to_csr(ones({1, n}, real_doubles)); }

// A row of ones over mu I. Its condition number is about √n / mu.
CsrTensor lauchli(Index n, double mu) {
  return stacked(row_of_ones(n), sparse_eye(n, real_doubles) * mu);
}

// With a row that ties the first two unknowns together.
CsrTensor with_penalty(const CsrTensor& a, double weight) {
  const CsrTensor identity = sparse_eye(a.shape()[1], real_doubles);
  return stacked(a, (identity.slice(0, 0, 1) - identity.slice(0, 1, 2)) * weight);
}

// Each row is the difference along an edge, so the constants are its null space.
CsrTensor differences(const std::vector<Index>& from, const std::vector<Index>& to, Index n) {
  const Index m = std::ssize(from);
  const Tensor rows = arange(m, {DType::int64});
  const Tensor one = ones({m}, real_doubles);
  return (coo(rows, to, one, {m, n}) - coo(rows, from, one, {m, n})).to_csr();
}

CsrTensor grid_gradient(Index side) {
  std::vector<Index> from;
  std::vector<Index> to;
  for (Index node = 0; node < side * side; ++node) {
    for (const Index next : {node % side + 1 < side ? node + 1 : side * side, node + side}) {
      if (next >= side * side) continue;
      from.push_back(node);
      to.push_back(next);
    }
  }
  return differences(from, to, side * side);
}

// Its factors would fill in.
CsrTensor random_graph_gradient(Index n) {
  Random random(5);
  const Entries edges = scattered(random, n, n, 8 * n);
  return differences(edges.rows, edges.cols, n);
}

// Every equation comes twice, with opposite residuals of about this size.
void expect_recovers(const CsrTensor& a, const Tensor& x, double residual, double allowed,
                     Where where = Where()) {
  const Tensor b = matmul(a, x);
  const Tensor r = whole_reals(b.numel(), 8).to(b.dtype()) * residual;
  expect_near(lstsq(stacked(a, a), cat({b + r, b - r})), x, allowed, where);
}

// A vector in the range of Aᴴ is the shortest with its image.
Tensor in_row_space(const CsrTensor& a) {
  return matmul(conj(a).transpose(), whole_reals(a.shape()[0], 6).to(a.dtype()));
}

// Of A and of Aᴴ, which take the two directions of one pseudo-inverse.
void expect_shortest(const CsrTensor& a, double allowed, Where where = Where()) {
  expect_recovers(a, in_row_space(a), 1, allowed, where);
  const CsrTensor wide = conj(a).transpose();
  const Tensor x = in_row_space(wide);
  expect_near(lstsq(wide, matmul(wide, x)), x, allowed, where);
}

// The square of the error that QR alone would leave, even without a residual.
double error_at(double condition) { return 1e-13 + std::pow(condition * 0x1p-52, 2); }

// H diag(singular values) H, for Hadamard's orthogonal matrix of order 4.
CsrTensor with_singular_values(const std::vector<double>& values) {
  const Tensor h = reals({1, 1, 1, 1, 1, -1, 1, -1, 1, 1, -1, -1, 1, -1, -1, 1}, {4, 4}) / 2;
  return to_csr(matmul(h * reals(values), h));
}

}  // namespace

BOOST_AUTO_TEST_SUITE(least_squares_routes)

BOOST_AUTO_TEST_CASE(lauchli_matrices_keep_their_digits) {
  for (const Index n : {5, 300}) {  // the longer row is stretched
    for (const double mu : {0x1p-10, 0x1p-27, 0x1p-37}) {
      subcase(text(n, " columns, mu ", mu), [&] {
        const CsrTensor a = lauchli(n, mu);
        const Tensor x = whole_reals(n, 1);
        const double allowed = error_at(std::sqrt(n) / mu);
        expect_recovers(a, x, 0, allowed);
        expect_recovers(a, x, 64, allowed);
        expect_recovers(a.to(DType::complex128) * Complex(1, 2), x.to(DType::complex128), 1,
                        allowed);
      });
    }
  }
}

// The first iterates are far larger than the solution, and shrink as fast as the corrections do.
BOOST_AUTO_TEST_CASE(lauchli_matrices_just_above_the_cutoff) {
  const Index n = 300;
  const Tensor x = randn({n}, 1, real_doubles);
  for (const double mu : {3e-12, 1e-12}) {
    const CsrTensor a = lauchli(n, mu);
    expect_near(lstsq(a, matmul(a, x)), x, 1e-6);
  }
  // Here about six digits are all that refinement can give.
  const CsrTensor a = lauchli(n, 3e-13);
  expect_near(lstsq(a, matmul(a, x), {.tolerance = 1e-4}), x, 1e-4);
}

BOOST_AUTO_TEST_CASE(a_heavy_row_hides_no_direction) {
  for (const Index n : {5, 50}) {
    for (const double weight : {1e6, 1e7, 1e10}) {
      subcase(text(n, " columns, weight ", weight), [&] {
        const CsrTensor a = with_penalty(sparse_eye(n, real_doubles), weight).to(DType::float32);
        const Tensor x = ones({n}, {DType::float32});
        expect_near(lstsq(a, matmul(a, x)), x, 1e-6);
        expect_near(lstsq(a, matmul(a, x), {.tolerance = 1e-6}), x, 1e-6);
      });
    }
  }
  // The constants are still a null space.
  const CsrTensor mesh = with_penalty(grid_gradient(6), 0x1p23).to(DType::complex64);
  const Tensor x =
      cat({zeros({2}, real_doubles), arange(34, real_doubles) - 16.5}).to(mesh.dtype());
  expect_near(lstsq(mesh, matmul(mesh, x)), x, 1e-6);
}

BOOST_AUTO_TEST_CASE(directions_that_doubles_cannot_resolve_are_not_dropped) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const double weight : {1e15, 1e20}) {
      const CsrTensor a = with_penalty(sparse_eye(50, real_doubles), weight).to(dtype);
      expect_mentions(EXPECT_ERROR(SolveError, "lstsq", lstsq(a, matmul(a, ones({50}, {dtype})))),
                      {"rank", "unclear", "like sizes"});
    }
  }
}

// An intercept, five one-hot columns that add up to it, and an income.
BOOST_AUTO_TEST_CASE(a_long_column_hides_no_direction) {
  const Index m = 500;
  std::vector<double> design(7 * m, 0);
  for (Index i = 0; i < m; ++i) {
    design[7 * i] = design[7 * i + 1 + i % 5] = 1;
    design[7 * i + 6] = 2e5 + 1600 * static_cast<double>(i);
  }
  const CsrTensor a = to_csr(reals(design, {m, 7}));
  const Tensor x = reals({5, -1, 0, 1, 2, 3, 0x1p-20});  // orthogonal to the null vector
  for (const DType dtype : {DType::float32, DType::float64}) {
    expect_near(lstsq(a.to(dtype), matmul(a, x).to(dtype)), x.to(dtype), 1e-6);
  }
}

BOOST_AUTO_TEST_CASE(a_rank_that_only_rounding_raises) {
  const Tensor weights = exp(arange(12, real_doubles) / 2).unsqueeze(1);
  const Tensor a =
      matmul(weights * randn({12, 3}, 1, real_doubles), randn({3, 6}, 2, real_doubles));
  const Tensor x = in_row_space(to_csr(a / weights));
  expect_near(lstsq(to_csr(a).to(DType::float32), matmul(a, x).to(DType::float32)),
              x.to(DType::float32), 1e-4);
}

BOOST_AUTO_TEST_CASE(negligible_damping_leaves_the_shortest_answer) {
  const CsrTensor a = grid_gradient(6);
  const Tensor x = in_row_space(a);
  expect_near(lstsq(a, matmul(a, x), {.damp = 1e-20}), x, 1e-12);
}

BOOST_AUTO_TEST_CASE(a_condition_number_of_1e12_with_a_large_residual) {
  const CsrTensor a = with_singular_values({1, 0x1p-13, 0x1p-27, 0x1p-40});
  expect_recovers(a, reals({3, -1, 4, 2}), 0, error_at(0x1p40));
  expect_recovers(a, reals({3, -1, 4, 2}), 1, error_at(0x1p40));
}

BOOST_AUTO_TEST_CASE(the_rank_follows_the_dtype) {
  // b lies equally along all the singular vectors, so its first element gives the sum of 1 / σ.
  const auto first_of_x = [](double smallest, DType dtype) {
    const CsrTensor a = with_singular_values({1, 1, 1, smallest}).to(dtype);
    return lstsq(a, reals({4, 0, 0, 0}).to(dtype)).to_vector<double>()[0];
  };
  BOOST_TEST(first_of_x(0x1p-42, DType::float64) == 3 + 0x1p42,
             boost::test_tools::tolerance(error_at(0x1p42)));
  BOOST_TEST(first_of_x(0x1p-17, DType::float32) == 3 + 0x1p17, boost::test_tools::tolerance(1e-6));
  for (const double smallest : {0x1p-45, 0x1p-50, 0.0}) {
    BOOST_TEST(first_of_x(smallest, DType::float64) == 3, boost::test_tools::tolerance(1e-12));
  }
  BOOST_TEST(first_of_x(0x1p-20, DType::float32) == 3 + 0x1p20, boost::test_tools::tolerance(1e-6));
  for (const double smallest : {0x1p-22, 0.0}) {
    BOOST_TEST(first_of_x(smallest, DType::float32) == 3, boost::test_tools::tolerance(1e-6));
  }
}

BOOST_AUTO_TEST_CASE(single_precision_keeps_singular_values_that_are_above_rounding) {
  const CsrTensor a = with_singular_values({0x1p-3, 1, 0x1p-16, 0x1p-21}).to(DType::float32);
  const Tensor b = reals({4, 0, 0, 0});
  expect_near(lstsq(a, b.to(a.dtype())), lstsq(a.to(b.dtype()), b), 1e-6);
  const CsrTensor weak = with_singular_values({1, 1, 1, 0x1p-22});
  expect_near(lstsq(weak.to(a.dtype()), b.to(a.dtype()), {.damp = 1e-7}),
              lstsq(weak, b, {.damp = 1e-7}), 1e-6);
}

// No pivot of this matrix is small, yet its last singular value is 1e-30.
BOOST_AUTO_TEST_CASE(a_rank_that_no_pivot_shows) {
  const Index n = 100;
  const CsrTensor identity = sparse_eye(n + 1, real_doubles);
  const CsrTensor a = (identity.slice(0, 0, n) - identity.slice(0, 1, n + 1) * 2).slice(1, 0, n);
  const Tensor b = whole_reals(n, 2);
  expect_near(lstsq(a, b), oracle::product(oracle::pseudo_inverse(a.to_dense()), b), 1e-12);
}

BOOST_AUTO_TEST_CASE(an_unclear_rank_is_refused_until_it_is_damped) {
  const CsrTensor a = with_singular_values({1, 0x1p-41, 0x1p-44, 0x1p-47});
  const Tensor b = reals({4, 0, 0, 0});
  expect_mentions(EXPECT_ERROR(SolveError, "lstsq", lstsq(a, b)), {"rank", "unclear", "set damp"});
  expect_near(lstsq(a, b, {.damp = 1e-2}), ones({4}, real_doubles), 1e-3);
}

BOOST_AUTO_TEST_CASE(a_mesh_with_a_null_space) {
  const CsrTensor a = grid_gradient(30);
  expect_shortest(a, 1e-11);
  expect_shortest(a.to(DType::complex64) * Complex(2, 1), 1e-6);
}

BOOST_AUTO_TEST_CASE(dense_rows_make_no_dense_factor) {
  const RestoreRuntime restore;
  set_allocation_limit(std::size_t{8} << 20);  // a dense triangle would take 25 MB
  const Index side = 50;
  const CsrTensor gradient = grid_gradient(side);
  const Tensor x = whole_reals(side * side, 3);
  expect_recovers(stacked(gradient, row_of_ones(side * side)), x, 1, 1e-13);
  // This row leaves the null space as it is.
  expect_shortest(stacked(gradient, to_csr(in_row_space(gradient).unsqueeze(0))), 1e-10);
}

// Only a weak row ties the constants down, so this takes QR, with fronts of several panels.
BOOST_AUTO_TEST_CASE(an_ill_conditioned_mesh_has_the_same_bits_on_any_number_of_threads) {
  const RestoreRuntime restore;
  const Index side = 48;
  const CsrTensor anchor = sparse_eye(side * side, real_doubles).slice(0, 0, 1) * 0x1p-30;
  const CsrTensor a = stacked(grid_gradient(side), anchor);
  const Tensor x = whole_reals(side * side, 4);
  expect_recovers(a, x, 1, 1e-9);
  const Tensor b = randn({a.shape()[0], 3}, 1, real_doubles);
  set_num_threads(1);
  const Tensor alone = lstsq(a, b);
  set_num_threads(3);
  expect_equal(lstsq(a, b), alone);
}

BOOST_AUTO_TEST_CASE(a_random_graph_needs_no_factors) {
  const RestoreRuntime restore;
  set_allocation_limit(std::size_t{8} << 20);
  const Index n = 3000;
  const CsrTensor a = random_graph_gradient(n);
  expect_shortest(a, 1e-12);
  const CsrTensor first_node = sparse_eye(n, real_doubles).slice(0, 0, 1);
  expect_recovers(stacked(a, first_node), whole_reals(n, 7), 1, 1e-12);

  // Iteration would miss so small a singular value, and its residual wouldn't show that.
  const CsrTensor weak = stacked(a, first_node * 1e-8);
  expect_mentions(EXPECT_ERROR(MemoryError, "lstsq", lstsq(weak, whole_reals(weak.shape()[0], 7))),
                  {"ill-conditioned", "set damp"});
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
