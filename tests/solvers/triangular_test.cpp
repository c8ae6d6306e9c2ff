// `solve_triangular`: which entries it reads under each option, and their gradients.
#include <boost/test/unit_test.hpp>
#include <cstddef>
#include <vector>

#include "support/fixtures.hpp"
#include "support/linear_systems.hpp"

namespace spgrad::test {
namespace {

template <class F>
void for_all_options(const F& body) {
  for (const bool upper : {false, true}) {
    for (const bool transpose : {false, true}) {
      for (const bool unit : {false, true}) {
        subcase(text("upper ", upper, ", transpose ", transpose, ", unit ", unit), [&] {
          body(TriangularOptions{upper, transpose, unit});
        });
      }
    }
  }
}

// 1 for each entry that is read, else 0.
Tensor read_entries(const Entries& at, TriangularOptions how) {
  std::vector<Complex> mask;
  for (std::size_t entry = 0; entry < at.rows.size(); ++entry) {
    const Index above = at.cols[entry] - at.rows[entry];
    const bool read = above == 0 ? !how.unit_diagonal : (above > 0) == how.upper;
    mask.emplace_back(read ? 1 : 0);
  }
  return tensor(mask);
}

template <Sparse S>
void expect_substitutes(const S& matrix, const Tensor& given, TriangularOptions how) {
  const S a = matrix.detach().requires_grad_();
  const Tensor b = given.detach().requires_grad_();
  const Tensor x = solve_triangular(a, b, how);
  const Tensor upstream = Random(3).tensor(x.shape(), {x.dtype(), x.device()});
  const auto gradients = grad(x, {a.values(), b}, upstream);

  const Entries at = entries_of(a.to_coo());
  const Tensor mask = read_entries(at, how);
  const auto oriented = [&](const Tensor& m) { return how.transpose ? m.transpose() : m; };
  Tensor dense = oracle::scatter(at, matrix.values().to(Device::cpu()).to(mask.dtype()) * mask);
  if (how.unit_diagonal) dense = oracle::plus(dense, eye(at.height));
  const Solved expected = solve_densely(oriented(dense), b, upstream);
  const double allowed = accuracy(b.dtype());
  expect_near(x, expected.x, allowed);
  expect_near(gradients[0], oracle::gather(at, oriented(expected.values_gradient)) * mask, allowed);
  expect_near(gradients[1], expected.b_gradient, allowed);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(triangular_solves)

// pytorch#88890
BOOST_AUTO_TEST_CASE(transpose_combines_with_a_unit_diagonal) {
  const CsrTensor l = square(2, {9, 0, 2, 9}).requires_grad_();
  const Tensor b = leaf({5, 1});
  const Tensor x = solve_triangular(l, b, {.transpose = true, .unit_diagonal = true});
  expect_values(x, {3, 1});
  sum(x).backward();
  expect_grad(b, {1, -1});
  expect_grad(l.values(), {0, -1, 0});
}

BOOST_AUTO_TEST_CASE(every_combination_of_options_matches_a_dense_inverse) {
  for_all_options([](TriangularOptions how) {
    for_solver_dtypes([&](Options options) {
      Random random(1);
      // Small enough off the diagonal to be well conditioned with ones on it.
      const CooTensor a = dominant(random, 12, options) / 8;
      expect_substitutes(a, random.tensor({12}, options), how);
      expect_substitutes(a.to_csr(), random.tensor({12, 19}, options), how);
      const CooTensor batch = dominant(random, 5, options, {2, 1}) / 8;
      expect_substitutes(batch, random.tensor({3, 5, 2}, options), how);
      expect_substitutes(batch.to_csr(), random.tensor({5}, options), how);
    });
  });
}

BOOST_AUTO_TEST_CASE(an_entry_that_is_not_read_may_hold_anything) {
  const CsrTensor a = csr({0, 2, 4}, {0, 1, 0, 1}, leaf({nan, inf, 2, 0}), {2, 2});
  const Tensor x = solve_triangular(a, reals({1, 5}), {.unit_diagonal = true});
  expect_values(x, {1, 3});
  sum(x).backward();
  expect_grad(a.values(), {0, 0, -1, 0});
}

BOOST_AUTO_TEST_CASE(a_unit_diagonal_need_not_be_stored) {
  for_all_options([](TriangularOptions how) {
    if (how.unit_diagonal) expect_substitutes(square(2, {0, 3, 2, 0}), reals({1, 5}), how);
  });
}

BOOST_AUTO_TEST_CASE(the_smallest_systems) {
  for_all_options([](TriangularOptions how) {
    expect_values(solve_triangular(square(1, {4}), reals({2}), how), {how.unit_diagonal ? 2 : 0.5});
    expect_tensor(solve_triangular(sparse_eye(0, doubles()), reals({}), how), {0}, {});
    expect_tensor(solve_triangular(sparse_eye(2, doubles()), reals({}, {2, 0}), how), {2, 0}, {});
  });
}

BOOST_AUTO_TEST_CASE(scaling_b_or_the_gradient_scales_the_answer) {
  for_solver_dtypes([](Options options) {
    const CsrTensor l = square(2, {2, 0, 1, 4}).to(options.dtype);
    for (const double scale : {1e25, 1e-25}) {
      const Tensor b = (reals({2, 9}) * scale).to(options.dtype).requires_grad_();
      const Tensor x = solve_triangular(l, b);
      expect_near(x, reals({1, 2}) * scale, accuracy(options.dtype));
      expect_near(grad(x, {b}, (reals({3, 4}) * scale).to(options.dtype))[0], reals({1, 1}) * scale,
                  accuracy(options.dtype));
    }
  });
}

BOOST_AUTO_TEST_CASE(a_zero_on_the_diagonal_is_named) {
  const CooTensor missing = square(3, {1, 0, 1, 1, 1, 0, 0, 1, 0}).to_coo();
  const CooTensor cancelled = coo({0, 1, 2, 2}, {0, 1, 2, 2}, reals({1, 1, 3, -3}), {3, 3});
  for_all_options([&](TriangularOptions how) {
    if (how.unit_diagonal) return;
    for (const CooTensor& a : {missing, cancelled}) {
      expect_mentions(
          EXPECT_ERROR(SolveError, "solve_triangular", solve_triangular(a, reals({1, 1, 1}), how)),
          {"singular", "diagonal", "2"});
    }
  });
}

BOOST_AUTO_TEST_CASE(what_is_not_finite_is_refused) {
  const CsrTensor l = square(2, {2, 0, 1, 4});
  const auto refused = [](const CsrTensor& a, const Tensor& b) {
    return EXPECT_ERROR(SolveError, "solve_triangular", solve_triangular(a, b));
  };
  for (const double bad : {nan, inf}) {
    expect_mentions(refused(l.with_values(reals({2, bad, 4})), reals({1, 1})), {"NaN"});
    expect_mentions(refused(l.with_values(reals({2, 1, bad})), reals({1, 1})), {"NaN"});
    expect_mentions(refused(l, reals({1, bad})), {"NaN"});
    const Tensor b = leaf({1, 1});
    const Tensor x = solve_triangular(l, b);
    EXPECT_ERROR(SolveError, "backward", x.backward(reals({bad, 1})));
    BOOST_TEST(!b.grad().has_value());
  }
  expect_mentions(refused(l * 1e-200, reals({1e200, 1})), {"overflow"});
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
