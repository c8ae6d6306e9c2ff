// Newton's method, its Jacobians and its gradients.
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <memory>
#include <string>

#include "support/linear_systems.hpp"

namespace spgrad::test {
namespace {

// tridiag(−1, 2, −1)
CsrTensor second_difference(Index n, Options options = doubles()) {
  std::vector<Index> rows, cols;
  std::vector<double> values;
  for (Index row = 0; row < n; ++row) {
    for (Index col = std::max<Index>(row - 1, 0); col < std::min(row + 2, n); ++col) {
      rows.push_back(row);
      cols.push_back(col);
      values.push_back(row == col ? 2 : -1);
    }
  }
  return coo(rows, cols, tensor(values).to(options.dtype).to(options.device), {n, n}).to_csr();
}

using Map = std::function<Tensor(const Tensor&)>;

// Solves f(u) = p[0].
ResidualFunction equal_to_parameter(const Map& f) {
  return [f](const Tensor& u, const Tensors& p) { return f(u) - p[0]; };
}

Tensor root_of_each(const Map& f, const Tensor& guess, const RootOptions& options = {}) {
  return find_root([&](const Tensor& u, const Tensors&) { return f(u); }, sparse_eye(guess.numel()),
                   guess, {}, options);
}

// `root` is found again from f(root), and the gradient is that of the inverse function.
void expect_inverts(const Map& f, const AnySparse& pattern, const Tensor& root,
                    const RootOptions& options = {}) {
  const double limit = is_single(root.dtype()) ? 1e-4 : 1e-9;
  const Tensor target = f(root).requires_grad_();
  const Tensor found =
      find_root(equal_to_parameter(f), pattern, zeros_like(root), {target}, options);
  expect_near(found, root, limit);
  const Tensor u = root.clone().requires_grad_();
  const Tensor weights = randn(root.shape(), 5, {root.dtype(), root.device()});
  expect_near(grad(found, {target}, grad(f(u), {u}, weights)[0])[0], weights, 10 * limit);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(roots)

BOOST_AUTO_TEST_CASE(random_systems_in_every_dtype) {
  for_solver_dtypes([](Options options) {
    Random random(1);
    const CooTensor a = dominant(random, 30, options);
    const Tensor root = random.tensor({30}, options) / 4;
    for_methods(general_methods, [&](Method method) {
      expect_inverts([&](const Tensor& u) { return matmul(a, u + u * u * u / 4); }, a, root,
                     {.linear = {.method = method}});
    });
  });
}

// The Bratu problem u'' + λ exp(u) = 0 has u(1/2) = 2 log cosh(θ / 4), where θ = √(2λ) cosh(θ / 4).
BOOST_AUTO_TEST_CASE(bratu_agrees_with_its_closed_form) {
  const Index n = 999;
  const CsrTensor a = second_difference(n);
  const auto residual = [&](const Tensor& u, const Tensors& p) {
    return matmul(a, u) * 1e6 - p[0] * exp(u);
  };
  const double theta = 3;
  const double lambda = std::pow(theta / std::cosh(theta / 4), 2) / 2;
  const double slope = std::tanh(theta / 4) / 2 / lambda / (2 / theta - std::tanh(theta / 4) / 2);
  for (const Method method : {Method::automatic, Method::cg}) {
    const Tensor p = leaf({lambda});
    const auto report = std::make_shared<SolveReport>();
    const Tensor middle = find_root(residual, a, zeros({n}, doubles()), {p},
                                    {.linear = {.method = method, .report = report}})
                              .select(0, n / 2);
    expect_near(middle, reals({2 * std::log(std::cosh(theta / 4))}, {}), 1e-5);
    expect_near(grad(middle, {p})[0], reals({slope}), 1e-5);
    BOOST_TEST(report->adjoint.has_value());
  }
}

BOOST_AUTO_TEST_CASE(a_residual_need_not_be_holomorphic) {
  for (const DType dtype : {DType::complex64, DType::complex128}) {
    const Options options{dtype, test_device()};
    Random random(2);
    const CooTensor a = dominant(random, 12, options);
    const Map f = [&](const Tensor& u) {
      return matmul(a, u + conj(u) * u * u * Complex(1, 1) / 4);
    };
    const Tensor root = random.tensor({12}, options) / 4;
    expect_inverts(f, a, root);
    const CustomPreconditioner halve{[](const Tensor& r) { return r * Complex(0.5, 0.1); },
                                     [](const Tensor& r) { return r * Complex(0.5, -0.1); }};
    expect_inverts(f, a, root, {.linear = {.method = Method::gmres, .preconditioner = halve}});
  }
}

BOOST_AUTO_TEST_CASE(dense_rows_and_columns_take_few_passes) {
  const Index n = 400;
  std::vector<Index> rows, cols;
  for (Index i = 0; i < n; ++i) {
    rows.insert(rows.end(), {i, 0, i});
    cols.insert(cols.end(), {i, i, n - 1});
  }
  const CooTensor arrow = coo(rows, cols, ones({3 * n}), {n, n});
  for (const DType dtype : {DType::float64, DType::complex128}) {
    const Options options{dtype, test_device()};
    const Tensor first = eye(n, options).select(0, 0);
    int passes = 0;
    const Map f = [&](const Tensor& x) {
      const Tensor u = custom_op(
          "counted", {x}, [&] { return x.clone(); },
          [&](Backward& pass) {
            ++passes;
            pass.set(0, pass.grad());
          });
      return u * 4 + u * conj(u.select(0, n - 1)) + first * mean(sin(u));
    };
    expect_inverts(f, arrow, Random(3).tensor({n}, options) / 4);
    BOOST_TEST(passes < n / 4);
  }
}

BOOST_AUTO_TEST_CASE(a_missing_entry_is_named) {
  for_solver_dtypes([](Options options) {
    const Index n = 50;
    const CsrTensor a = second_difference(n, options);
    // Some land on another row of their colour, and some on none. A small row hides nothing.
    for (const Index row : {0, 7, 8, 9, 49}) {
      for (const double row_scale : {1.0, 1e-15}) {
        const Tensor unit = eye(n, options).select(0, row);
        const Tensor scales = 1 - unit + unit * row_scale;
        const auto residual = [&](const Tensor& u, const Tensors&) {
          // Its derivative is 0 at the guess.
          return (matmul(a, u) + u - 1 + unit * pow(u.select(0, 30), 2) / 100) * scales;
        };
        expect_mentions(
            EXPECT_ERROR(SolveError, "find_root", find_root(residual, a, zeros({n}, options), {})),
            {text("row ", row, ", column 30")});
      }
    }
  });
}

BOOST_AUTO_TEST_CASE(rounding_is_not_taken_for_a_missing_entry) {
  const CsrTensor a = second_difference(20);
  const Map f = [&](const Tensor& u) { return (u + matmul(a, u) * 1e4) - matmul(a, u) * 9999.9; };
  expect_inverts(f, a, Random(4).tensor({20}, doubles()));
}

BOOST_AUTO_TEST_CASE(the_stopping_rule_ignores_scales) {
  for (const double equations : {1e-100, 1.0, 1e100}) {
    for (const double unknowns : {1e-50, 1.0, 1e50}) {
      const Tensor units = reals({unknowns, 1});
      const Map f = [&](const Tensor& u) {
        return (pow(u / units, 3) - reals({8, 27})) * reals({equations, 1});
      };
      expect_near(root_of_each(f, units * reals({100, 3.5})) / units, reals({2, 3}), 1e-14);
    }
  }
}

BOOST_AUTO_TEST_CASE(roots_at_and_near_zero) {
  const CsrTensor a = second_difference(40);
  const auto residual =
      equal_to_parameter([&](const Tensor& u) { return matmul(a, u + u * u * u); });
  const Tensor start = ones({40}, doubles());
  BOOST_TEST(norm(find_root(residual, a, start, {start * 0})).item<double>() < 1e-20);
  // The residual's rounding is far above that of u.
  expect_near(root_of_each([](const Tensor& u) { return exp(u) - 1 - 1e-8; }, reals({0})),
              reals({std::log1p(1e-8)}), 1e-7);
  expect_values(root_of_each([](const Tensor& u) { return u * u; }, reals({0})), {0});
}

// The residual of the old root is within rounding of its terms, yet that root is 1% off.
BOOST_AUTO_TEST_CASE(a_warm_start_in_single_precision_moves) {
  const Index n = 1000;
  const Options options{DType::float32, test_device()};
  const CsrTensor a = second_difference(n, options);
  const auto residual = equal_to_parameter([&](const Tensor& u) { return matmul(a, u); });
  const Tensor before = solve(a, ones({n}, options));
  expect_near(find_root(residual, a, before, {full({n}, 1.01, options)}), before * 1.01, 2e-3);
}

// The end rows hold their unknowns at zero. Above λ = 3.51 there is no root.
BOOST_AUTO_TEST_CASE(boundary_rows_and_a_fold) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    const Options options{dtype, test_device()};
    const CsrTensor a = second_difference(101, options);
    const Tensor inside = greater(sin(linspace(0, 3.14, 101, options)), 0.01);
    const auto residual = [&](const Tensor& u, const Tensors& p) {
      return where(inside, matmul(a, u) * 1e4 - p[0] * exp(u), u);
    };
    const auto middle = [&](double lambda) {
      return find_root(residual, a, inside * 0, {full({}, lambda, options)}).select(0, 50);
    };
    expect_near(middle(1), reals({0.140539}, {}), 1e-4);
    EXPECT_ERROR(ConvergenceError, "find_root", middle(3.6));
  }
}

BOOST_AUTO_TEST_CASE(a_null_space_does_not_hide_a_residual) {
  const CooTensor a = laplacian(5, 1, doubles());
  const auto residual = equal_to_parameter([&](const Tensor& u) { return matmul(a, u); });
  const RootOptions options{.linear = {.null_space = ones({5, 1}, doubles())}};
  const Tensor root = reals({-2, -1, 0, 1, 2});
  expect_near(find_root(residual, a, root * 0, {matmul(a, root)}, options), root, 1e-12);
  EXPECT_ERROR(ConvergenceError, "find_root",
               find_root(residual, a, root * 0, {root + 1}, options));
}

BOOST_AUTO_TEST_CASE(the_line_search_tames_bad_steps) {
  // Whole steps would diverge, leave the domain, and overflow.
  expect_near(root_of_each([](const Tensor& u) { return tanh(u - 1); }, reals({4})), reals({1}),
              1e-14);
  expect_near(root_of_each([](const Tensor& u) { return log(u); }, reals({1000})), reals({1}),
              1e-14);
  expect_near(root_of_each([](const Tensor& u) { return exp(u) - 2; }, reals({-25})),
              reals({std::log(2)}), 1e-14);
}

BOOST_AUTO_TEST_CASE(a_tolerance_bounds_the_residual) {
  const Map f = [](const Tensor& u) { return u * u - 2; };
  const Tensor rough = root_of_each(f, reals({1}), {.tolerance = 1e-2});
  expect_near(rough, reals({17.0 / 12}), 1e-15);
  expect_inverts([](const Tensor& u) { return u + exp(u); }, sparse_eye(2), reals({1, 2}),
                 {.tolerance = 1e-11});
  expect_mentions(EXPECT_ERROR(ConvergenceError, "find_root",
                               root_of_each(f, reals({1}), {.tolerance = 1e-20})),
                  {"rounding", "1e-20"});
}

BOOST_AUTO_TEST_CASE(failures_give_their_cause) {
  const auto failure = [](const Map& f, double guess) {
    return EXPECT_ERROR(ConvergenceError, "find_root", root_of_each(f, reals({guess})));
  };
  const Map no_root = [](const Tensor& u) { return u * u + 1; };
  expect_mentions(failure(no_root, 0), {"Jacobian", "after 0 Newton iterations", "singular"});
  expect_mentions(failure(no_root, 3), {"residual is 1"});
  expect_mentions(failure([](const Tensor& u) { return pow(u - 1e9, 2) + 1; }, 1e9 + 3),
                  {"did not converge"});
  expect_mentions(failure([](const Tensor& u) { return exp(u); }, 0), {"after 50 iterations"});
  expect_mentions(failure([](const Tensor& u) { return u + 1 + pow(u, 1.5); }, 0), {"NaN"});
  expect_mentions(failure([](const Tensor&) { return reals({1}); }, 0), {"singular"});

  const auto refusal = [](const Map& f, double guess) {
    return EXPECT_ERROR(SolveError, "find_root", root_of_each(f, reals({1, guess})));
  };
  const Map square_root = [](const Tensor& u) { return sqrt(u) - 2; };
  expect_mentions(refusal(square_root, nan), {"element 1 of the guess"});
  expect_mentions(refusal(square_root, -1), {"element 1 of the residual"});
  expect_mentions(refusal(square_root, 0), {"derivative by u[1]"});
}

BOOST_AUTO_TEST_CASE(a_failure_keeps_its_last_iterate) {
  const auto is_first_step = [](const ConvergenceError& error) {
    expect_values(error.best_iterate, {1.5});
    return error.stats.iterations == 1 && error.stats.residual == 0.25;
  };
  const Map f = [](const Tensor& u) { return u * u - 2; };
  BOOST_CHECK_EXCEPTION(root_of_each(f, reals({1}), {.max_iterations = 1}), ConvergenceError,
                        is_first_step);
}

BOOST_AUTO_TEST_CASE(bad_arguments) {
  const Map same = [](const Tensor& u) { return u; };
  const Tensor guess = reals({1, 2});
  EXPECT_ERROR(ShapeError, "find_root", root_of_each(same, guess.unsqueeze(1)));
  EXPECT_ERROR(ShapeError, "find_root",
               root_of_each([](const Tensor& u) { return sum(u); }, guess));
  EXPECT_ERROR(ShapeError, "find_root",
               find_root(equal_to_parameter(same), example_csr(ones({3})), guess, {guess}));
  EXPECT_ERROR(DTypeError, "find_root",
               root_of_each([](const Tensor& u) { return u.to(DType::float32); }, guess));
  EXPECT_ERROR(SolveError, "find_root", find_root({}, sparse_eye(2), guess, {}));
  EXPECT_ERROR(SolveError, "find_root", root_of_each(same, guess, {.tolerance = 0}));
  EXPECT_ERROR(SolveError, "find_root", root_of_each(same, guess, {.max_iterations = -1}));
  expect_tensor(root_of_each(same, reals({})), {0}, {});
}

BOOST_AUTO_TEST_CASE(a_captured_tensor_may_not_require_grad) {
  const Tensor hidden = leaf({4});
  const auto residual = [&](const Tensor& u, const Tensors&) { return u * u - hidden; };
  const auto run = [&](const Tensors& p) {
    return find_root(residual, sparse_eye(1), reals({1}), p);
  };
  expect_mentions(EXPECT_ERROR(AutogradError, "find_root", run({})), {"captures"});
  EXPECT_ERROR(AutogradError, "find_root", run({hidden}));
  const NoGrad unrecorded;
  expect_close(run({}), reals({2}));
}

BOOST_AUTO_TEST_CASE(captured_inference_tensors_serve) {
  const InferenceMode serving;
  const CsrTensor a = second_difference(2);
  const Tensor b = reals({2, 2});
  const auto residual = [&](const Tensor& u, const Tensors&) { return matmul(a, u) + u * u - b; };
  expect_close(find_root(residual, a, b, {}), reals({1, 1}));
}

BOOST_AUTO_TEST_CASE(parameters_may_depend_on_each_other) {
  const Tensor p = leaf({2});
  const auto residual = [](const Tensor& u, const Tensors& q) {
    return u * u - index_select(q[0] * q[1], 0, q[2].to(Device::cpu()));
  };
  const Tensor u = find_root(residual, sparse_eye(1), p, {p, p * p * p, integers({0})});
  sum(u).backward();  // u = p²
  expect_close(p.grad().value(), reals({4}));
}

BOOST_AUTO_TEST_CASE(a_residual_may_be_the_gradient_of_an_energy) {
  const auto residual = [](const Tensor& u, const Tensors& p) {
    return grad(sum(pow(u, 4) / 4 - p[0] * u), {u}, {.create_graph = true})[0];
  };
  gradcheck(
      [&](const Tensors& p) {
        return find_root(residual, sparse_eye(2), reals({1, 1}), p);
      },
      {leaf({8, 3})});
}

BOOST_AUTO_TEST_CASE(a_second_derivative_is_an_error) {
  const auto square_root = [](const Tensors& p) {
    return find_root(equal_to_parameter([](const Tensor& u) { return u * u; }), sparse_eye(1),
                     reals({1}), p);
  };
  const Tensor p = leaf({4});
  const Tensor backward = grad(sum(square_root({p})), {p}, {.create_graph = true})[0];
  const Tensor forward = jvp(square_root, {p}, {reals({1})});
  for (const Tensor& slope : {backward, forward}) {
    expect_close(slope, reals({0.25}));
    expect_mentions(EXPECT_ERROR(AutogradError, "grad", grad(sum(slope), {p})), {"find_root"});
  }
}

BOOST_AUTO_TEST_CASE(a_write_to_a_parameter_before_backward_is_seen) {
  Tensor p = leaf({4});
  const auto residual = [](const Tensor& u, const Tensors& q) { return u - q[0] * q[0]; };
  const Tensor u = find_root(residual, sparse_eye(1), reals({1}), {p});
  p.detach().mul_(2);
  EXPECT_ERROR(AutogradError, "backward", sum(u).backward());
}

// Whole steps jump over the steep part and land on the same slope, and are short beside u[0].
BOOST_AUTO_TEST_CASE(a_large_unknown_does_not_make_real_steps_pass_for_rounding) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const double big : {1.0, 1e3, 1e7, 1e13}) {
      const auto residual = [&](const Tensor& u, const Tensors& p) {
        const Tensor y = u.select(0, 1);
        return stack({u.select(0, 0) - big, y + tanh(y * 50) - p[0]});
      };
      const Tensor p = reals({0.5}, {}).to(dtype).requires_grad_();
      const Tensor root =
          find_root(residual, sparse_eye(2), reals({big, 2}).to(dtype), {p}).select(0, 1);
      expect_near(root, reals({0.0107023}, {}), 1e-4);
      expect_near(grad(root, {p})[0], reals({0.0256}, {}), 1e-2);
    }
  }
}

// exp(u) - 1 moves in stairs that are far coarser than the rounding of u.
BOOST_AUTO_TEST_CASE(a_small_root_beside_a_constant) {
  const CsrTensor a = second_difference(20) * 400;
  const auto residual = [&](const Tensor& u, const Tensors&) {
    return matmul(a, u) + (exp(u) - 1) * 100 - 1e-5;
  };
  const Tensor b = ones({20}, doubles());
  expect_near(find_root(residual, a, b * 0, {}),
              solve(a + sparse_eye(20, doubles()) * 100, b * 1e-5), 1e-6);
  const auto swing = [](const Tensor& u, const Tensors&) {
    return sin(u + 0.3) - std::sin(0.3) + u;
  };
  BOOST_TEST(std::abs(find_root(swing, sparse_eye(1), reals({1}), {}).item<double>()) < 1e-15);
}

BOOST_AUTO_TEST_CASE(the_linear_guess_is_ignored) {
  const auto residual = [](const Tensor& u, const Tensors&) { return u * u - 4; };
  expect_close(find_root(residual, sparse_eye(1), reals({1}), {},
                         {.linear = {.method = Method::cg, .guess = reals({nan})}}),
               reals({2}));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
