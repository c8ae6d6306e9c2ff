// What is computed from kept factors: further solves, and `logdet`.
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <cstddef>
#include <memory>
#include <numbers>
#include <thread>
#include <vector>

#include "support/linear_systems.hpp"

namespace spgrad::test {
namespace {

template <Sparse S>
void expect_logdet(const S& matrix) {
  const S a = matrix.detach().requires_grad_();
  const Entries at = entries_of(a.to_coo());
  const DenseInverse expected = invert(oracle::scatter(at, matrix.values().to(Device::cpu())));
  const Tensor weights = Random(2).tensor(expected.logdet.shape(), {DType::float64});
  const Tensor gradient =
      oracle::gather(at, expected.inverse) * weights.unsqueeze(-1).to(DType::complex128);
  for (const Tensor& found : {logdet(a), factorize(a, Method::cholesky).logdet()}) {
    expect_near(found, expected.logdet, accuracy(a.dtype()));
    expect_near(grad(found, {a.values()}, weights.to(found.dtype()).to(found.device()))[0],
                gradient, accuracy(a.dtype()));
  }
}

}  // namespace

BOOST_AUTO_TEST_SUITE(factorizations)

BOOST_AUTO_TEST_CASE(factors_serve_many_solves_and_backward_passes) {
  for_methods(direct_methods, [](Method method) {
    for_solver_dtypes([&](Options options) {
      Random random(1);
      const CooTensor a = matrix_for(method, random, 10, options).requires_grad_();
      const Tensor dense = a.detach().to_dense();
      const Factorization factors = factorize(a, method);
      Tensor total = zeros({10, 10}, {DType::complex128});
      for (const Shape& shape : {Shape{10}, Shape{10, 4}, Shape{2, 10, 1}}) {
        const Tensor b = random.tensor(shape, options).requires_grad_();
        const Tensor upstream = random.tensor(shape, options);
        const Solved expected = solve_densely(dense, b, upstream);
        const Tensor x = factors.solve(b);
        x.backward(upstream);
        total = total + expected.values_gradient;
        expect_near(x, expected.x, accuracy(options.dtype));
        expect_near(b.grad().value_or(b), expected.b_gradient, accuracy(options.dtype));
        expect_near(a.values().grad().value_or(b), oracle::gather(entries_of(a), total),
                    accuracy(options.dtype));
      }
    });
  });
}

BOOST_AUTO_TEST_CASE(a_graph_outlives_its_factorization) {
  const Tensor values = leaf({4, 1, 1, 3});
  const Tensor x = factorize(csr({0, 2, 4}, {0, 1, 0, 1}, values, {2, 2})).solve(reals({6, 7}));
  for (int pass = 0; pass < 2; ++pass) {
    expect_close(grad(x, {values}, reals({3, -2}), {.retain_graph = true})[0],
                 reals({-1, -2, 1, 2}));
  }
}

BOOST_AUTO_TEST_CASE(the_mode_of_the_solve_decides_what_is_recorded) {
  const CooTensor a = square(2, {4, 1, 1, 3}).to_coo().requires_grad_();
  for (const Mode made_in : all_modes) {
    subcase(text(made_in), [&] {
      const Factorization factors = [&] {
        const ScopedMode mode(made_in);
        return factorize(a);
      }();
      expect_close(grad(factors.solve(reals({6, 7})), {a.values()}, reals({3, -2}))[0],
                   reals({-1, -2, 1, 2}));
      const NoGrad no_grad;
      BOOST_TEST(!factors.solve(reals({6, 7})).requires_grad());
    });
  }
}

BOOST_AUTO_TEST_CASE(it_tells_which_method_it_took) {
  const CsrTensor a = square(2, {4, 1, 1, 3});
  const auto chosen = [&](const Tensor& values) {
    return factorize(a.with_values(values)).method();
  };
  expect(chosen(a.values()) == Method::cholesky, "positive definite");
  expect(chosen(reals({1, 2, 2, 1})) == Method::lu, "indefinite");
  expect(chosen(reals({4, 1, 2, 3})) == Method::lu, "unsymmetric");
  expect(factorize(a, Method::lu).method() == Method::lu, "asked for");

  const Tensor mixed = reals({4, 1, 1, 3, 1, 2, 2, 1, 4, 1, 2, 3}, {3, 4});
  expect(chosen(mixed) == Method::lu, "a mixed batch");
  expect_solves(a.with_values(mixed).to_coo(), reals({1, 2}), {});
}

BOOST_AUTO_TEST_CASE(its_solves_fill_the_report) {
  const auto report = std::make_shared<SolveReport>();
  const Factorization factors = factorize(laplacian(5, 5, doubles(), 1), {.report = report});
  const Tensor b = Random(3).tensor({25}, doubles()).requires_grad_();
  sum(factors.solve(b)).backward();
  BOOST_TEST(report->adjoint.has_value());
  report->forward.residual = 1;
  factors.solve(b);
  BOOST_TEST(report->forward.residual < 1e-14);
  BOOST_TEST(!report->adjoint.has_value());
}

BOOST_AUTO_TEST_CASE(stale_factors_are_refused) {
  const auto check = [](auto matrix) {
    const auto a = matrix.requires_grad_();
    const Factorization factors = factorize(a);
    const Tensor b = leaf({6, 7});
    const Tensor x = factors.solve(b);
    a.values().detach().mul_(2);
    EXPECT_ERROR(AutogradError, "solve", factors.solve(b));
    EXPECT_ERROR(AutogradError, "logdet", factors.logdet());
    EXPECT_ERROR(AutogradError, "backward", sum(x).backward());
    BOOST_TEST(!b.grad().has_value());
    const NoGrad no_grad;
    EXPECT_ERROR(AutogradError, "solve", factors.solve(b));
    expect_close(factorize(a).solve(b), reals({0.5, 1}));
  };
  subcase("CSR", [&] { check(square(2, {4, 1, 1, 3})); });
  subcase("COO", [&] {
    check(coo({1, 0, 0, 1, 1}, {1, 0, 1, 0, 1}, reals({1, 4, 1, 1, 2}), {2, 2}));
  });
}

BOOST_AUTO_TEST_CASE(the_gradient_of_b_is_for_the_matrix_as_it_was_solved) {
  for_methods(all_methods, [](Method method) {
    const CsrTensor a = square(2, {4, 1, 1, 3});
    const Tensor b = leaf({6, 7});
    const Tensor x = solve(a, b, {.method = method});
    a.values().mul_(2);
    expect_close(grad(x, {b}, reals({3, -2}))[0], reals({1, -1}));
  });
}

BOOST_AUTO_TEST_CASE(threads_share_factors_and_race_to_analyse_a_pattern) {
  for_methods({Method::cholesky, Method::lu}, [](Method method) {
    const Factorization factors = factorize(laplacian(9, 9, doubles(), 1), method);
    const CooTensor fresh = laplacian(9, 9, doubles(), 1);
    const Tensor b = Random(4).tensor({81}, doubles());
    std::vector<Tensor> found(8, b);
    {
      std::vector<std::jthread> threads;
      threads.reserve(found.size());
      for (std::size_t i = 0; i < found.size(); ++i) {
        threads.emplace_back([&, i] {
          found[i] = i % 2 == 0 ? factors.solve(b) : solve(fresh, b, {.method = method});
        });
      }
    }
    for (const Tensor& x : found) BOOST_TEST(relative_residual(fresh, x, b) < 1e-14);
  });
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(log_determinants)

BOOST_AUTO_TEST_CASE(a_worked_example) {
  const CsrTensor a = square(2, {4, 1, 1, 3}).requires_grad_();
  const Tensor found = logdet(a);
  expect_close(found, reals({std::log(11.0)}, {}));
  expect_close(grad(found, {a.values()})[0], reals({3, -1, -1, 4}) / 11);
}

BOOST_AUTO_TEST_CASE(value_and_gradient_match_a_dense_inverse) {
  for_solver_dtypes([](Options options) {
    Random random(1);
    for (const CooTensor& a :
         {positive_definite(random, 1, options), positive_definite(random, 40, options),
          positive_definite(random, 9, options, {2, 3}), laplacian(7, 6, options, 0.5, &random),
          block_diag({laplacian(3, 3, options, 1), laplacian(5, 1, options, 2)})}) {
      subcase(text(a.shape()), [&] {
        expect_logdet(a);
        expect_logdet(a.to_csr());
      });
    }
  });
}

// The inverse isn't zero there, and only one triangle is factorised.
BOOST_AUTO_TEST_CASE(a_zero_stored_on_one_side_has_its_gradient) {
  const Tensor values = reals({4, 1, 1, 4, 1, 1, 4, 0});
  expect_logdet(coo({0, 0, 1, 1, 1, 2, 2, 0}, {0, 1, 0, 1, 2, 1, 2, 2}, values, {3, 3}));
  expect_logdet(coo({0, 0, 1, 1, 1, 2, 2, 2}, {0, 1, 0, 1, 2, 1, 2, 0}, values, {3, 3}));
}

BOOST_AUTO_TEST_CASE(an_empty_matrix_or_batch) {
  expect_tensor(logdet(sparse_eye(0, doubles())), {}, {0});
  expect_tensor(logdet(diag(ones({0, 3}, doubles()))), {0}, {});
}

// The determinant overflows, and the inverse would take 3.2 GB.
BOOST_AUTO_TEST_CASE(a_large_matrix_needs_neither_its_determinant_nor_its_inverse) {
  const RestoreRuntime restore;
  set_allocation_limit(std::size_t{16} << 20);
  const Index n = 20000;
  const CsrTensor a = laplacian(n, 1, doubles(), 1).to_csr().requires_grad_();
  const Tensor found = logdet(a);
  double expected = 0;
  for (Index k = 0; k < n; ++k) expected += std::log(3 - 2 * std::cos(std::numbers::pi * k / n));
  expect_near(found, reals({expected}, {}), 1e-11);
  // The trace of A⁻¹ A.
  expect_near(sum(grad(found, {a.values()})[0] * a.values()), reals({n}, {}), 1e-11);
}

BOOST_AUTO_TEST_CASE(a_write_is_seen_in_inference_mode_too) {
  const InferenceMode inference;
  const CsrTensor a = square(2, {4, 1, 1, 3});
  const Factorization factors = factorize(a);
  a.values().mul_(2);
  EXPECT_ERROR(AutogradError, "solve", factors.solve(reals({6, 7})));
  EXPECT_ERROR(AutogradError, "logdet", factors.logdet());
  expect_close(factorize(a).solve(reals({12, 14})), reals({1, 2}));
}

BOOST_AUTO_TEST_CASE(borrowed_values_are_a_snapshot) {
  std::vector<double> values{4, 1, 1, 3};
  const Factorization factors =
      factorize(csr({0, 2, 4}, {0, 1, 0, 1}, borrow(values.data(), {4}), {2, 2}));
  values.assign(4, nan);
  expect_close(factors.solve(tensor<double>({6, 7})), tensor<double>({1, 2}));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
