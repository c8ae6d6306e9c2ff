// What else comes of one factorisation: its inverse's diagonal, samples, and further factors.
#include <boost/test/unit_test.hpp>
#include <memory>

#include "support/pivoting_systems.hpp"

namespace spgrad::test {
namespace {}  // namespace

BOOST_AUTO_TEST_SUITE(reused_factors)

BOOST_AUTO_TEST_CASE(the_diagonal_of_the_inverse) {
  const CsrTensor a = square(2, {4, 1, 1, 3}).requires_grad_();
  const Tensor found = factorize(a).inverse_diagonal();
  expect_close(found, reals({3, 4}) / 11);
  expect_close(grad(found.select(0, 0), {a.values()})[0], reals({-9, 3, 3, -1}) / 121);

  for_solver_dtypes([](Options options) {
    Random random(1);
    const CooTensor batch = positive_definite(random, 30, options, {2});
    const Tensor inverse = invert(batch.to_dense().to(Device::cpu())).inverse;
    expect_near(factorize(batch, Method::cholesky).inverse_diagonal(),
                sum(inverse * eye(30, {DType::complex128}), -1), accuracy(options.dtype));
  });
  expect_tensor(factorize(sparse_eye(0, doubles())).inverse_diagonal(), {0}, {});
}

// With fronts of one strip, and of several panels. The direction isn't Hermitian.
BOOST_AUTO_TEST_CASE(the_gradient_and_the_hessian_of_logdet_match_a_dense_inverse) {
  for (const DType dtype : {DType::float64, DType::complex128}) {
    for (const Index n : {6, 50, 260}) {
      Random random(n);
      const CsrTensor host = pivoting_system(random, Kind::definite, dtype, n, n > 100 ? 8 : 2, n);
      const Tensor direction = random.tensor({host.nnz()}, {dtype});
      const Entries at = entries_of(host.to_coo());
      const Tensor z = invert(host.to_dense()).inverse.to(DType::complex128);
      const Tensor g = oracle::scatter(at, direction).to(DType::complex128);

      const CsrTensor a = host.to(test_device()).requires_grad_();
      const Tensor gradient = grad(logdet(a), {a.values()}, {.create_graph = true})[0];
      expect_near(gradient, oracle::gather(at, z), 1e-12);
      expect_near(grad(gradient, {a.values()}, direction.to(test_device()))[0],
                  oracle::gather(at, -matmul(matmul(z, adjoint_of(g)), z)), 1e-12);
    }
  }
}

// Along a line, logdet(A + t G) has the third derivative 2 tr((A⁻¹ G)³).
BOOST_AUTO_TEST_CASE(logdet_has_a_third_derivative) {
  Random random(1);
  const CooTensor a = positive_definite(random, 60, doubles());
  const Tensor direction = random.tensor({a.nnz()}, doubles());
  const Tensor t = leaf({0});
  Tensor derivative = logdet(a.with_values(a.values() + t * direction));
  for (int order = 0; order < 3; ++order)
    derivative = grad(sum(derivative), {t}, {.create_graph = true})[0];
  const Tensor step = solve(a, a.with_values(direction).to_dense());
  expect_near(derivative, 2 * sum(matmul(step, step) * step.transpose()).unsqueeze(0), 1e-11);
}

BOOST_AUTO_TEST_CASE(samples_have_the_inverse_as_their_covariance) {
  for_solver_dtypes([](Options options) {
    Random random(1);
    const CooTensor a = positive_definite(random, 40, options, {2}).requires_grad_();
    const Factorization factors = factorize(a, Method::cholesky);
    const Tensor m = factors.sample(eye(40, options));
    BOOST_TEST(!m.requires_grad());
    const double allowed = accuracy(options.dtype);
    expect_near(matmul(m, adjoint_of(m)), invert(a.detach().to_dense().to(Device::cpu())).inverse,
                allowed);

    const Tensor z = random.tensor({40}, options).requires_grad_();
    const Tensor upstream = random.tensor({2, 40}, options);
    const Tensor x = factors.sample(z);
    expect_near(x, matmul(m, z.detach()), allowed);
    expect_near(grad(x, {z}, upstream)[0],
                sum(matmul(adjoint_of(m), upstream.unsqueeze(-1)), 0).squeeze(-1), allowed);
  });
}

BOOST_AUTO_TEST_CASE(both_need_current_cholesky_factors) {
  const CsrTensor a = square(2, {4, 1, 1, 3});
  const Tensor z = reals({1, 2});
  for_methods({Method::ldl, Method::lu}, [&](Method method) {
    const Factorization factors = factorize(a, method);
    expect(factors.method() == method, "the method");
    expect_mentions(EXPECT_ERROR(SolveError, "sample", factors.sample(z)), {"Cholesky"});
    expect_mentions(EXPECT_ERROR(SolveError, "inverse_diagonal", factors.inverse_diagonal()),
                    {"Cholesky"});
  });
  const Factorization factors = factorize(a);
  EXPECT_ERROR(ShapeError, "sample", factors.sample(reals({1, 2, 3})));
  EXPECT_ERROR(SolveError, "sample", factors.sample(reals({1, nan})));
  a.values().mul_(2);
  EXPECT_ERROR(AutogradError, "sample", factors.sample(z));
  EXPECT_ERROR(AutogradError, "inverse_diagonal", factors.inverse_diagonal());
}

BOOST_AUTO_TEST_CASE(refactorize_keeps_the_method_and_the_options) {
  const auto report = std::make_shared<SolveReport>();
  const CsrTensor a = square(2, {4, 1, 1, 3});
  const Factorization first = factorize(a, {.method = Method::ldl, .report = report});
  // Assembled afresh, in the other layout and out of order.
  const CooTensor next = coo({1, 0, 0, 1, 1}, {1, 0, 1, 0, 1}, leaf({1, 0, 1, 1, 2}), {2, 2});
  const Factorization second = first.refactorize(next);
  expect(second.method() == Method::ldl, "the method");
  const Tensor x = second.solve(reals({2, 7}));
  expect_close(x, reals({1, 2}));
  expect_close(grad(x, {next.values()}, reals({1, 3}))[0], reals({-2, 0, 0, -1, -2}));
  BOOST_TEST(report->adjoint.has_value());
  expect_close(first.solve(reals({6, 7})), reals({1, 2}));

  // Stale factors can be renewed, and `automatic` chooses again.
  const Factorization chosen = factorize(a);
  a.values().mul_(-1);
  expect(chosen.refactorize(a).method() == Method::lu, "no longer definite");
  expect_close(chosen.refactorize(a).solve(reals({6, 7})), reals({-1, -2}));
  expect_mentions(
      EXPECT_ERROR(ShapeError, "refactorize", first.refactorize(square(2, {4, 0, 0, 3}))),
      {"pattern", "factorize"});
  EXPECT_ERROR(SolveError, "refactorize", first.refactorize(square(2, {4, 1, 2, 3})));
}

BOOST_AUTO_TEST_CASE(a_graph_shares_factors_only_among_equal_matrices) {
  const CsrTensor a = square(2, {4, 1, 1, 3}).requires_grad_();
  const Tensor b = reals({6, 7});
  const Tensor held = solve(a, b);
  const Tensor other = leaf({4, 1, 1, 3});
  const Tensor x = solve(a.with_values(other), b);
  x.backward(reals({3, -2}));
  expect_grad(other, {-1, -2, 1, 2});
  BOOST_TEST(!a.grad().has_value());

  expect_close(solve(a.with_values(reals({4, 1, 1, 6})), reals({5, 7})), reals({1, 1}));
  BOOST_TEST(solve(a.with_values(other.unsqueeze(0)), b).shape() == Shape({1, 2}));
  const CsrTensor coarse = a.to(DType::float32);
  const Tensor rounded = solve(coarse, ones({2}, {DType::float32, test_device()}));
  EXPECT_ERROR(SolveError, "solve", solve(coarse, rounded, {.tolerance = 1e-12}));
  a.values().detach().mul_(-1);
  const Tensor negated = solve(a, b);
  expect_close(negated, reals({-1, -2}));
  EXPECT_ERROR(SolveError, "solve", solve(a, b, {.method = Method::cholesky}));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
