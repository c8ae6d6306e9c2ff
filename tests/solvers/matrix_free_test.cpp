// Solves with a LinearOperator.
#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <memory>

#include "support/linear_systems.hpp"

namespace spgrad::test {
namespace {

LinearOperator action_of(const CooTensor& a) {
  return {a.shape().back(), {a.values()}, [a](const Tensor& x, const Tensors& parameters) {
            return matmul(a.with_values(parameters[0]), x);
          }};
}

// diag(d) + u vᴴ, which is dense.
Tensor diagonal_plus_rank_one(const Tensor& x, const Tensors& p) {
  return p[0].unsqueeze(1) * x + matmul(p[1], matmul(conj(p[2]).transpose(), x));
}

LinearOperator of_size_four(Tensor (*apply)(const Tensor&)) {
  return {4, {}, [apply](const Tensor& x, const Tensors&) { return apply(x); }};
}

const Methods operator_methods{Method::automatic, Method::cg, Method::minres, Method::bicgstab,
                               Method::gmres};

}  // namespace

BOOST_AUTO_TEST_SUITE(matrix_free_solves)

BOOST_AUTO_TEST_CASE(it_agrees_with_the_stored_matrix) {
  for_methods(operator_methods, [](Method method) {
    for_solver_dtypes([&](Options options) {
      Random random(1);
      const CooTensor a = matrix_for(method, random, 20, options).requires_grad_();
      for (const Shape& shape : {Shape{20}, Shape{20, 3}, Shape{2, 20, 9}}) {
        const Tensors inputs{a.values(), random.tensor(shape, options).requires_grad_()};
        const Tensor upstream = random.tensor(shape, options);
        const Tensor expected = solve(a, inputs[1]);
        const Tensor x = solve(action_of(a), inputs[1], {.method = method});
        const double allowed = accuracy(options.dtype, Method::gmres);
        expect_near(x, expected, allowed);
        const Tensors gradients = grad(x, inputs, upstream);
        const Tensors expected_gradients = grad(expected, inputs, upstream);
        for (std::size_t i = 0; i < 2; ++i)
          expect_near(gradients[i], expected_gradients[i], allowed);
      }
    });
  });
}

BOOST_AUTO_TEST_CASE(gradients_of_two_orders_where_parameters_depend_on_each_other) {
  for (const DType dtype : {DType::float64, DType::complex128}) {
    Random random(2);
    const Options options{dtype, test_device()};
    const Tensors inputs{(random.tensor({3}, options) + 9).requires_grad_(),
                         random.tensor({3, 1}, options).requires_grad_(),
                         random.tensor({3}, options).requires_grad_()};
    const TensorFunction f = [](const Tensors& x) {
      return solve({3, {x[0], x[1], x[1] * x[1] / 4}, diagonal_plus_rank_one}, x[2] * x[0],
                   {.tolerance = 1e-14});
    };
    gradcheck(f, inputs);
    gradcheck(
        [&](const Tensors& x) {
          const EnableGrad recording;
          const Tensors g = grad(sum(pow(abs(f(x)), 3)), x, {.create_graph = true});
          return cat({g[0], g[1].squeeze(1), g[2]});
        },
        inputs);
  }
}

BOOST_AUTO_TEST_CASE(columns_share_a_call_and_a_vector_stays_one) {
  const CooTensor a = laplacian(6, 6, doubles(), 0.2);
  for (const Index width : {1, 8}) {
    Index calls = 0;
    Index widest = 0;
    const LinearOperator counted{36, {}, [&](const Tensor& x, const Tensors&) {
                                   ++calls;
                                   widest = std::max(widest, x.shape()[1]);
                                   return matmul(a, x);
                                 }};
    const auto report = std::make_shared<SolveReport>();
    solve(counted, Random(3).tensor({36, width}, doubles()),
          {.method = Method::cg, .report = report});
    BOOST_TEST(widest == width);
    BOOST_TEST(calls <= report->forward.iterations + 10);
  }
}

BOOST_AUTO_TEST_CASE(it_takes_the_other_options) {
  const CooTensor a = laplacian(5, 5, doubles());
  const Tensor z = ones({25}, doubles());
  const Tensor b = Random(4).tensor({25}, doubles()).requires_grad_();
  const Tensor expected = solve(a, b, {.null_space = z});
  const Factorization near = factorize(laplacian(5, 5, doubles(), 1e-3));
  for_methods(operator_methods, [&](Method method) {
    const auto report = std::make_shared<SolveReport>();
    const Tensor x =
        solve(action_of(a), b,
              {.method = method,
               .preconditioner = CustomPreconditioner{[near](auto& r) { return near.solve(r); }},
               .report = report,
               .null_space = z});
    expect_near(x, expected, 1e-9);
    BOOST_TEST(report->forward.iterations <= 5);
    expect_near(grad(x, {b}, b.detach())[0], expected, 1e-9);
    const auto error = convergence_error(
        [&] { solve(action_of(a), b, {.method = method, .max_iterations = 2, .null_space = z}); });
    BOOST_TEST(error.best_iterate.shape() == b.shape());
  });
}

BOOST_AUTO_TEST_CASE(rounding_in_single_precision_and_heavy_rows) {
  const Options single{DType::float32, test_device()};
  const CooTensor a = laplacian(24, 24, single, 1e-3);
  const Tensor b = ones({576}, single) + Random(5).tensor({576}, single);
  expect_near(solve(action_of(a), b, {.method = Method::cg}), solve(a, b), 1e-3);

  const CooTensor heavy = square(3, {1e12, -1, 0, -1, 2, -1, 0, -1, 1}).to_coo();
  expect_near(solve(action_of(heavy), reals({0.5e12, 0, 1})), reals({0.5, 1.5, 2.5}), 1e-7);
}

BOOST_AUTO_TEST_CASE(it_works_in_every_mode_and_may_write_to_its_argument) {
  const Tensor d = leaf({1, 2, 4, 8});
  const LinearOperator a{4, {d}, [](const Tensor& x, const Tensors& p) {
                           if (!x.requires_grad() && !p[0].requires_grad())
                             return Tensor(x).copy_(x * p[0].unsqueeze(1));
                           return x * p[0].unsqueeze(1);
                         }};
  for (const Mode mode : all_modes) {
    const ScopedMode scope(mode);
    const Tensor x = solve(a, ones({4}, doubles()));
    expect_near(x, reals({1, 0.5, 0.25, 0.125}), 1e-9);
    BOOST_TEST(x.requires_grad() == (mode == Mode::grad));
  }
}

BOOST_AUTO_TEST_CASE(a_captured_tensor_gets_its_first_derivative) {
  const Tensor d = leaf({1, 2});
  const LinearOperator a{
      2, {}, [d](const Tensor& x, const Tensors&) { return x * d.unsqueeze(1); }};
  const Tensor b = reals({3, 8});
  expect_near(grad(sum(solve(a, b)), {d})[0], reals({-3, -2}), 1e-9);
  expect_mentions(
      EXPECT_ERROR(AutogradError, "grad", grad(sum(solve(a, b)), {d}, {.create_graph = true})),
      {"captures", "parameters"});
}

BOOST_AUTO_TEST_CASE(a_change_before_backward_is_an_error_or_harmless) {
  const Tensor b = leaf({1, 2});
  double factor = 2;
  Tensor constant = reals({1}, {});
  Tensor weight = leaf({1}, {});
  const LinearOperator a{2, {constant, weight}, [&](const Tensor& x, const Tensors& p) {
                           return x * p[0] * p[1] * factor;
                         }};
  const Tensor loss = sum(solve(a, b));
  const auto gradient = [&] { return grad(loss, {b}, {.retain_graph = true})[0]; };
  constant.mul_(5);
  expect_near(gradient(), reals({0.5, 0.5}), 1e-9);
  factor = 2.001;
  expect_mentions(EXPECT_ERROR(AutogradError, "grad", gradient()), {"has changed"});
  factor = 2;
  weight.detach().mul_(3);
  expect_mentions(EXPECT_ERROR(AutogradError, "grad", gradient()), {"in place"});
}

BOOST_AUTO_TEST_CASE(a_heavy_row_does_not_hide_a_wrong_adjoint) {
  const CooTensor a = square(3, {1e9, -1, 0, -1, 2, -1, 0, -1, 1}).to_coo();
  const LinearOperator faulty{
      3, {}, [&](const Tensor& x, const Tensors&) { return matmul(a, x) + x.detach() / 2; }};
  const Tensor loss = sum(solve(faulty, leaf({1e9, 1, 1})));
  expect_mentions(EXPECT_ERROR(AutogradError, "backward", loss.backward()), {"adjoint"});
}

BOOST_AUTO_TEST_CASE(the_scale_of_the_operator_does_not_matter) {
  for_methods(iterative_methods, [](Method method) {
    const Options single{DType::float32, test_device()};
    const CooTensor a = laplacian(5, 5, single, 1);
    const Tensor b = Random(6).tensor({25}, single);
    for (const double scale : {1e-22, 1e22})
      expect_near(solve(action_of(a * scale), b, {.method = method}) * scale, solve(a, b), 1e-4);
  });
}

BOOST_AUTO_TEST_CASE(a_faulty_operator_is_an_error) {
  const Tensor b = leaf({1, 2, 3, 4});
  const auto with = [&](Tensor (*apply)(const Tensor&), const SolveOptions& options = {}) {
    return solve(of_size_four(apply), b, options);
  };
  const auto refusal = [&](Tensor (*apply)(const Tensor&), const SolveOptions& options = {}) {
    return EXPECT_ERROR(SolveError, "solve", with(apply, options));
  };
  EXPECT_ERROR(ShapeError, "solve", with([](const Tensor& x) { return x.slice(0, 0, 3); }));
  EXPECT_ERROR(DTypeError, "solve", with([](const Tensor& x) { return x.to(DType::float32); }));
  expect_mentions(refusal([](const Tensor& x) { return x + 1; }), {"not linear"});
  expect_mentions(refusal([](const Tensor& x) { return x + x * x * x / 1000; }), {"not linear"});
  expect_mentions(refusal([](const Tensor& x) { return x * nan; }), {"nan"});
  expect_mentions(refusal([](const Tensor& x) { return x * 0; }), {"did not converge"});
  const auto lopsided = [](const Tensor& x) { return x * 4 + x.slice(0, 0, 1); };
  expect_mentions(refusal(lopsided, {.method = Method::cg}), {"not symmetric"});
  expect_mentions(refusal(lopsided, {.method = Method::lu}), {"entries"});
  expect_mentions(refusal(lopsided, {.preconditioner = Preconditioner::amg}), {"entries"});
  expect_mentions(
      EXPECT_ERROR(AutogradError, "backward",
                   sum(with([](const Tensor& x) { return x * 2 + x.detach(); })).backward()),
      {"adjoint", "differentiable"});
  EXPECT_ERROR(SolveError, "solve", solve(LinearOperator{4, {}, {}}, b));
  EXPECT_ERROR(ShapeError, "solve", solve(of_size_four(lopsided), reals({1, 2})));
  const Tensor complex = b.detach().to(DType::complex128);
  EXPECT_ERROR(SolveError, "solve",
               solve(of_size_four([](const Tensor& x) { return conj(x); }), complex));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
