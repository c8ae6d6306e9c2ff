// Solves with Dirichlet conditions.
#include <boost/test/unit_test.hpp>
#include <memory>

#include "support/linear_systems.hpp"

namespace spgrad::test {
namespace {

// The same problem as one dense system, whose fixed rows are the identity's.
Tensor by_replacing_rows(const CooTensor& a, const Tensor& b, const std::vector<Index>& fixed,
                         const Tensor& values) {
  const Tensor identity = eye(a.shape().back(), {b.dtype(), b.device()});
  const Tensor picks = index_select(identity, 1, integers(fixed));
  const Tensor on_fixed = matmul(picks, picks.transpose());
  const Tensor dense = matmul(identity - on_fixed, a.to_dense()) + on_fixed;
  return solve(to_csr(dense), matmul(identity - on_fixed, b) + matmul(picks, values));
}

}  // namespace

BOOST_AUTO_TEST_SUITE(constrained_solves)

BOOST_AUTO_TEST_CASE(it_agrees_with_replacing_rows_by_every_method) {
  const std::vector<Index> fixed{11, 0, 5};
  for_methods(all_methods, [&](Method method) {
    for_solver_dtypes([&](Options options) {
      Random random(1);
      const CooTensor a = matrix_for(method, random, 12, options).requires_grad_();
      const Tensors inputs{a.values(), random.tensor({2, 12, 3}, options).requires_grad_(),
                           random.tensor({3, 3}, options).requires_grad_()};
      const Tensor upstream = random.tensor({2, 12, 3}, options);
      const Tensor expected = by_replacing_rows(a, inputs[1], fixed, inputs[2]);
      const Tensors expected_gradients = grad(expected, inputs, upstream);
      const double allowed = 10 * accuracy(options.dtype, method);
      for (const Tensor& x :
           {solve_constrained(a, inputs[1], fixed, inputs[2], {.method = method}),
            solve_constrained(a.to_csr(), inputs[1], fixed, inputs[2], {.method = method})}) {
        expect_near(x, expected, allowed);
        expect_equal(index_select(x, 1, integers(fixed)), inputs[2].expand({2, 3, 3}));
        const Tensors gradients = grad(x, inputs, upstream);
        for (std::size_t i = 0; i < 3; ++i)
          expect_near(gradients[i], expected_gradients[i], allowed);
      }
    });
  });
}

BOOST_AUTO_TEST_CASE(a_singular_matrix_and_rows_that_are_never_read) {
  const CooTensor a = laplacian(5, 1, doubles());
  const Tensor spoilt = reals({nan, 1, 1, 1, nan});
  for_methods(all_methods, [&](Method method) {
    expect_near(solve_constrained(a * spoilt.unsqueeze(1), spoilt * 0, {-1, 0}, reals({9, 1}),
                                  {.method = method}),
                reals({1, 3, 5, 7, 9}), 1e-9);
  });
}

BOOST_AUTO_TEST_CASE(values_broadcast_by_row) {
  const CooTensor a = laplacian(3, 1, doubles());
  const Tensor b = zeros({3, 2}, doubles());
  expect_close(solve_constrained(a, b, {0, 2}, reals({1, 3})), reals({1, 1, 2, 2, 3, 3}, {3, 2}));
  expect_close(solve_constrained(a, b, {0, 2}, reals({1, 3}, {1, 2})),
               reals({1, 3, 1, 3, 1, 3}, {3, 2}));
  expect_close(solve_constrained(a, b, {1}, reals({4}, {})), ones({3, 2}, doubles()) * 4);
  const CooTensor batch = a.with_values(stack({a.values(), a.values() * 2}));
  expect_close(solve_constrained(batch, reals({0, 4, 0}), {0, 2}, reals({1, 3, 0, 0}, {2, 2})),
               reals({1, 4, 3, 0, 1, 0}, {2, 3}));
}

BOOST_AUTO_TEST_CASE(none_fixed_all_fixed_and_more_sets_than_are_cached) {
  const CooTensor a = laplacian(3, 2, doubles(), 1);
  const Tensor b = Random(2).tensor({6}, doubles());
  for_methods(all_methods, [&](Method method) {
    expect_near(solve_constrained(a, b, std::vector<Index>{}, reals({}), {.method = method}),
                solve(a, b), 1e-9);
    expect_equal(solve_constrained(a, b * 2, {0, 1, 2, 3, 4, 5}, b, {.method = method}), b);
  });
  const Tensor values = reals({2, -3});
  for (Index step = 0; step < 20; ++step) {
    const std::vector<Index> fixed{step % 6, (step + 1 + step % 5) % 6};
    expect_close(solve_constrained(a, b, fixed, values), by_replacing_rows(a, b, fixed, values));
  }
}

BOOST_AUTO_TEST_CASE(the_options_vectors_have_every_row) {
  const CooTensor a = laplacian(6, 6, doubles(), 0.1);
  const Tensor b = Random(3).tensor({36}, doubles()).requires_grad_();
  const Tensor values = reals({5, -5});
  const auto with = [&](const SolveOptions& options) {
    return solve_constrained(a, b, {3, 20}, values, options);
  };
  const Tensor x = with({});
  const Tensor y = grad(sum(x), {b})[0];
  const CustomPreconditioner whole{[factors = factorize(a)](auto& r) { return factors.solve(r); }};
  for_methods(iterative_methods, [&](Method method) {
    const auto report = std::make_shared<SolveReport>();
    grad(sum(with({.method = method, .guess = x, .report = report, .adjoint_guess = y})), {b});
    BOOST_TEST(report->forward.iterations == 0);
    BOOST_TEST(report->adjoint.value_or(SolveStats{1}).iterations == 0);

    expect_near(with({.method = method, .preconditioner = whole, .report = report}), x, 1e-9);
    BOOST_TEST(report->forward.iterations <= 3);  // it is off by a matrix of rank 2

    const auto error = convergence_error([&] { with({.method = method, .max_iterations = 3}); });
    expect_mentions(error.what(), {"solve_constrained: "});
    expect_equal(index_select(error.best_iterate, 0, integers({3, 20})), values);
  });
}

BOOST_AUTO_TEST_CASE(one_component_is_held_and_the_other_floats) {
  const CsrTensor a = square(4, {1, -1, 0, 0, -1, 1, 0, 0, 0, 0, 2, -2, 0, 0, -2, 2});
  for_methods(all_methods, [&](Method method) {
    expect_near(solve_constrained(a, reals({0, 1, 4, 0}), {0}, reals({3}),
                                  {.method = method, .null_space = reals({0, 0, 1, 1})}),
                reals({3, 4, 0.5, -0.5}), 1e-9);
  });
}

BOOST_AUTO_TEST_CASE(bad_conditions) {
  const CooTensor a = laplacian(2, 2, doubles());
  const Tensor b = ones({4}, doubles());
  const Tensor two = reals({1, 2});
  const std::string op = "solve_constrained";
  expect_mentions(EXPECT_ERROR(IndexError, op, solve_constrained(a, b, {3, -1}, two)),
                  {"fixed[0] and fixed[1]"});
  EXPECT_ERROR(IndexError, op, solve_constrained(a, b, {0, 4}, two));
  EXPECT_ERROR(ShapeError, op, solve_constrained(a, b, {0, 1, 2}, two));
  EXPECT_ERROR(ShapeError, op, solve_constrained(a, two, {0, 1}, two));
  EXPECT_ERROR(DTypeError, op, solve_constrained(a, b, {0, 1}, two.to(DType::float32)));
  expect_mentions(EXPECT_ERROR(SolveError, op, solve_constrained(a, b, {0, 1}, reals({1, inf}))),
                  {"values", "row 1"});
  expect_mentions(
      EXPECT_ERROR(SolveError, op, solve_constrained(a, b, std::vector<Index>{}, reals({}))),
      {"singular"});
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
