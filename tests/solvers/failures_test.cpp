// A solve that can't be trusted throws, and says why.
#include <boost/test/unit_test.hpp>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "support/fixtures.hpp"
#include "support/linear_systems.hpp"

namespace spgrad::test {
namespace {

// The message of a SolveError, which names `cause` and gives a figure.
void expect_cause(const std::string& message, const std::string& cause, Where where = Where()) {
  expect_mentions(message, {cause}, where);
  expect(message.find_first_of("0123456789") != std::string::npos, "no figure in: " + message,
         where);
}

template <Sparse S>
std::string failure(const S& a, const Tensor& b, const SolveOptions& options,
                    Where where = Where()) {
  return expect_error(
      typeid(SolveError), "solve", [&] { solve(a, b, options); }, where);
}

// Each is singular, exactly or but for the rounding of its assembly.
void for_neumann_laplacians(const std::function<void(const CooTensor&)>& body) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const auto& grid : {std::pair(2, 1), {40, 1}, {7, 6}}) {
      Random random(1);
      for (Random* conductivities : {static_cast<Random*>(nullptr), &random}) {
        subcase(
            text(dtype, ", ", grid.first, " by ", grid.second,
                 conductivities ? ", random" : ", constant"),
            [&] {
              body(laplacian(grid.first, grid.second, {dtype, test_device()}, 0, conductivities));
            });
      }
    }
  }
}

Tensor positive_vector(const CooTensor& a) {
  return abs(Random(2).tensor({a.shape().back()}, {a.dtype(), a.device()}));
}

// For every op that needs a Hermitian positive definite matrix, but `cg`.
void expect_no_cholesky(const CsrTensor& a, const std::string& cause) {
  const Tensor b = ones({a.shape().back()}, {a.dtype(), a.device()});
  expect_cause(failure(a, b, {.method = Method::cholesky}), cause);
  expect_cause(EXPECT_ERROR(SolveError, "factorize", factorize(a, Method::cholesky)), cause);
  expect_cause(EXPECT_ERROR(SolveError, "logdet", logdet(a)), cause);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(solve_failures)

// ---- Singular matrices

BOOST_AUTO_TEST_CASE(plainly_singular_matrices) {
  const std::vector<std::pair<const char*, CsrTensor>> matrices{
      {"no entries", square(3, {0, 0, 0, 0, 0, 0, 0, 0, 0})},
      {"stored zeros", sparse_eye(3, doubles()) * 0},
      {"an empty row", square(3, {2, 1, 1, 0, 0, 0, 1, 1, 2})},
      {"an empty column", square(3, {2, 0, 1, 1, 0, 1, 1, 0, 3})},
      {"two rows with one column", square(3, {1, 1, 1, 1, 0, 0, 1, 0, 0})},
      {"dependent rows", square(3, {0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9})}};
  for (const auto& named : matrices) {
    subcase(named.first, [&] {
      for_solver_dtypes([&](Options options) {
        const CsrTensor a = named.second.to(options.dtype);
        const Tensor b = reals({1, 5, 2}).to(options.dtype);
        for_methods({Method::automatic, Method::lu}, [&](Method method) {
          expect_mentions(failure(a, b, {.method = method}), {"singular"});
        });
        for_methods(
            {Method::cholesky, Method::cg, Method::bicgstab, Method::gmres},
            [&](Method method) { failure(a, b, {.method = method, .max_iterations = 30}); });
      });
    });
  }
}

BOOST_AUTO_TEST_CASE(neumann_laplacians_with_no_solution) {
  for_neumann_laplacians([](const CooTensor& a) {
    const Tensor b = positive_vector(a);
    for_methods({Method::automatic, Method::lu}, [&](Method method) {
      expect_cause(failure(a, b, {.method = method}), "singular");
    });
    for_methods({Method::cholesky, Method::cg, Method::bicgstab, Method::gmres},
                [&](Method method) { failure(a, b, {.method = method, .max_iterations = 150}); });
    EXPECT_ERROR(SolveError, "logdet", logdet(a));
  });
}

// The residual is tiny here, but the solution has an arbitrary constant in it.
BOOST_AUTO_TEST_CASE(neumann_laplacians_with_many_solutions) {
  for_neumann_laplacians([](const CooTensor& a) {
    const Tensor b = matmul(a, positive_vector(a));
    for_methods({Method::automatic, Method::lu}, [&](Method method) {
      expect_cause(failure(a, b, {.method = method}), "singular");
    });
    failure(a, b, {.method = Method::cholesky});
  });
}

BOOST_AUTO_TEST_CASE(large_neumann_laplacians) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    Random random(3);
    const Options options{dtype, test_device()};
    for (const CooTensor& a :
         {laplacian(3000, 1, options, 0, &random), laplacian(50, 50, options, 0, &random)}) {
      for_methods(direct_methods, [&](Method method) {
        failure(a, positive_vector(a), {.method = method});
        failure(a, matmul(a, positive_vector(a)), {.method = method});
      });
    }
  }
}

// Iterations can't see that the matrix is singular until the adjoint system has no solution.
BOOST_AUTO_TEST_CASE(iterations_may_find_one_of_many_solutions_but_no_gradient) {
  const CooTensor a = laplacian(5, 4, doubles());
  for_methods(iterative_methods, [&](Method method) {
    const Tensor b = matmul(a, positive_vector(a)).requires_grad_();
    const Tensor x = solve(a, b, {.method = method, .max_iterations = 100});
    BOOST_TEST(relative_residual(a, x, b) <= 1e-10);
    EXPECT_ERROR(SolveError, "backward", sum(x).backward());
  });
}

BOOST_AUTO_TEST_CASE(an_ill_conditioned_matrix_is_still_solved) {
  const CooTensor a = laplacian(7, 6, doubles(), 1e-9);
  for_methods(direct_methods, [&](Method method) {
    expect_near(solve(a, full({42}, 1e-9, doubles()), {.method = method}), ones({42}), 1e-5);
  });
}

BOOST_AUTO_TEST_CASE(one_singular_matrix_fails_its_batch) {
  const CsrTensor a = square(2, {1, 1, 1, 1}).with_values(reals({4, 1, 1, 3, 1, 1, 1, 1}, {2, 4}));
  for_methods(all_methods, [&](Method method) {
    failure(a, reals({1, 2}), {.method = method, .max_iterations = 30});
  });
}

// ---- Not Hermitian positive definite

BOOST_AUTO_TEST_CASE(unsymmetric_matrices) {
  const auto complex = [](const std::vector<Complex>& elements) {
    return to_csr(tensor(elements, {2, 2})).to(test_device());
  };
  for (const CsrTensor& a :
       {square(2, {4, 1, 2, 3}), square(2, {4, 1, 0, 3}), square(2, {4, 0, 1, 3}),
        square(2, {4, 1, 1 + 1e-6, 3}), square(2, {4, 1, 1.01, 3}).to(DType::float32),
        square(2, {4, 1, 2, 3}) * 1e-25, square(3, {1e20, 0, 0, 0, 4, 1, 0, 2, 3}),
        complex({4, {1, 1}, {1, 1}, 3}), complex({{4, 1}, 1, 1, 3})}) {
    subcase(text(a), [&] {
      const std::string cause = is_complex(a.dtype()) ? "Hermitian" : "symmetric";
      expect_no_cholesky(a, cause);
      const Tensor b = ones({a.shape().back()}, {a.dtype(), a.device()});
      expect_cause(failure(a, b, {.method = Method::cg}), cause);
    });
  }
}

BOOST_AUTO_TEST_CASE(indefinite_matrices) {
  // The last has a positive determinant.
  for (const CsrTensor& a :
       {square(2, {1, 2, 2, 1}), square(2, {0, 1, 1, 0}), square(2, {-2, 1, 1, -2})}) {
    subcase(text(a), [&] {
      expect_no_cholesky(a, "positive definite");
      expect_cause(failure(a, reals({1, -2}), {.method = Method::cg}), "positive definite");
      EXPECT_ERROR(SolveError, "logdet", factorize(a).logdet());
    });
  }
}

// ---- NaN and Inf

BOOST_AUTO_TEST_CASE(an_input_that_is_not_finite) {
  for_solver_dtypes([](Options options) {
    const auto vector = [&](const std::vector<double>& v) { return reals(v).to(options.dtype); };
    const CsrTensor a = square(2, {4, 1, 1, 3}).to(options.dtype);
    for (const double bad : {nan, inf, -inf}) {
      const CsrTensor spoilt = a.with_values(vector({4, 1, 1, bad}));
      for_methods(all_methods, [&](Method method) {
        expect_mentions(failure(spoilt, vector({1, 1}), {.method = method}), {"matrix", "NaN"});
        expect_mentions(failure(spoilt, vector({0, 0}), {.method = method}), {"matrix", "NaN"});
        expect_mentions(failure(a, vector({0, bad}), {.method = method}),
                        {"right-hand side", "NaN"});
      });
      for_methods(iterative_methods, [&](Method method) {
        expect_mentions(failure(a, vector({1, 1}), {.method = method, .guess = vector({bad, 0})}),
                        {"guess", "NaN"});
      });
      expect_mentions(EXPECT_ERROR(SolveError, "factorize", factorize(spoilt)), {"NaN"});
      expect_mentions(EXPECT_ERROR(SolveError, "logdet", logdet(spoilt)), {"NaN"});
    }
  });
}

BOOST_AUTO_TEST_CASE(an_incoming_gradient_that_is_not_finite) {
  for_methods(all_methods, [](Method method) {
    for (const double bad : {nan, inf}) {
      const CsrTensor a = square(2, {4, 1, 1, 3}).requires_grad_();
      const Tensor b = leaf({6, 7});
      const Tensor x = solve(a, b, {.method = method});
      expect_mentions(EXPECT_ERROR(SolveError, "backward", x.backward(reals({1, bad}))),
                      {"gradient", "NaN"});
      BOOST_TEST((!a.grad() && !b.grad()));
    }
  });
}

BOOST_AUTO_TEST_CASE(a_solution_that_overflows) {
  for_methods(all_methods, [](Method method) {
    for_solver_dtypes([&](Options options) {
      const double large = is_single(options.dtype) ? 1e25 : 1e200;
      failure(square(2, {4, 1, 1, 3}).to(options.dtype) / large, full({2}, large, options),
              {.method = method});
    });
  });
}

// ---- No convergence

BOOST_AUTO_TEST_CASE(too_few_iterations_forward) {
  const CooTensor a = laplacian(6, 6, doubles(), 0.1);
  for_methods(iterative_methods, [&](Method method) {
    const auto report = std::make_shared<SolveReport>();
    report->forward.iterations = -1;
    const SolveOptions options{
        .method = method, .tolerance = 1e-9, .max_iterations = 3, .report = report};
    expect_mentions(failure(a, positive_vector(a), options),
                    {"converge", "3 iterations", "residual", "1.00e-09"});
    BOOST_TEST(report->forward.iterations == -1);
  });
}

BOOST_AUTO_TEST_CASE(too_few_iterations_backward) {
  for_methods(iterative_methods, [](Method method) {
    const CooTensor a = laplacian(6, 6, doubles(), 0.1).requires_grad_();
    const Tensor known = positive_vector(a);
    const Tensor b = matmul(a.detach(), known).requires_grad_();
    const Tensor weight = leaf({2});
    sum(b).backward();
    const auto report = std::make_shared<SolveReport>();
    // The guess helps only the forward solve.
    const Tensor x =
        solve(a, b, {.method = method, .max_iterations = 3, .guess = known, .report = report});
    expect_mentions(EXPECT_ERROR(SolveError, "backward", sum(x * known * weight).backward()),
                    {"adjoint", "converge", "3 iterations", "residual"});
    BOOST_TEST((!a.values().grad() && !weight.grad() && !report->adjoint));
    expect_grad(b, std::vector<Complex>(36, 1));
  });
}

// The residual that an iteration updates falls without limit; the true one doesn't.
BOOST_AUTO_TEST_CASE(a_tolerance_that_rounding_forbids) {
  const CooTensor a = laplacian(6, 6, {DType::float32, test_device()}, 0.1);
  for_methods(all_methods, [&](Method method) {
    const SolveOptions options{.method = method, .tolerance = 1e-12, .max_iterations = 200};
    expect_mentions(failure(a, positive_vector(a), options), {"residual", "1.00e-12"});
  });
}

// ---- Misuse

BOOST_AUTO_TEST_CASE(bad_options) {
  const CsrTensor a = square(2, {4, 1, 1, 3});
  const Tensor b = reals({6, 7});
  for_methods(all_methods, [&](Method method) {
    for (const double tolerance : {-1e-6, nan}) {
      expect_mentions(failure(a, b, {.method = method, .tolerance = tolerance}), {"tolerance"});
    }
  });
  for_methods(iterative_methods, [&](Method method) {
    expect_mentions(failure(a, b, {.method = method, .max_iterations = -1}), {"max_iterations"});
    expect_mentions(failure(a, b, {.method = method, .preconditioner = CustomPreconditioner{}}),
                    {"preconditioner"});
    EXPECT_ERROR(SolveError, "factorize", factorize(a, {.method = method, .max_iterations = -1}));
  });
  expect_mentions(failure(a, b, {.method = Method::gmres, .restart = 0}), {"restart"});
  expect_mentions(failure(a, b, {.method = static_cast<Method>(9)}), {"method"});
}

BOOST_AUTO_TEST_CASE(operands_that_do_not_fit) {
  const CsrTensor wide = example_csr(reals({1, 2, 3}));
  EXPECT_ERROR(ShapeError, "solve", solve(wide, reals({1, 2})));
  EXPECT_ERROR(ShapeError, "solve_triangular", solve_triangular(wide, reals({1, 2})));
  EXPECT_ERROR(ShapeError, "factorize", factorize(wide));
  EXPECT_ERROR(ShapeError, "logdet", logdet(wide));

  const CsrTensor a = diag(ones({2, 3}, doubles()));
  for (const Shape& shape : {Shape{}, Shape{4}, Shape{2, 3}, Shape{3, 3, 1}}) {
    const Tensor b = ones(shape, doubles());
    EXPECT_ERROR(ShapeError, "solve", solve(a, b));
    EXPECT_ERROR(ShapeError, "solve", factorize(a).solve(b));
    EXPECT_ERROR(ShapeError, "solve_triangular", solve_triangular(a, b));
  }

  const Tensor b = ones({3}, doubles());
  const auto from = [&](const Tensor& guess) {
    return solve(a, b, {.method = Method::cg, .guess = guess});
  };
  EXPECT_ERROR(ShapeError, "solve", from(ones({4}, doubles())));
  EXPECT_ERROR(ShapeError, "solve", from(ones({5, 2, 3}, doubles())));
  EXPECT_ERROR(DTypeError, "solve", from(b.to(DType::float32)));
  EXPECT_ERROR(DeviceError, "solve", from(b.to(Device::meta())));
}

BOOST_AUTO_TEST_CASE(factors_respect_the_allocation_limit) {
  // A random pattern fills in whatever the order: its factors are many times the matrix.
  Random random(4);
  const CsrTensor a = positive_definite(random, 1500, doubles()).to_csr();
  const Tensor b = ones({1500}, doubles());
  const RestoreRuntime restore;
  set_allocation_limit(std::size_t{400} << 10);
  for_methods({Method::automatic, Method::cholesky, Method::lu}, [&](Method method) {
    BOOST_CHECK_THROW(solve(a, b, {.method = method}), MemoryError);
  });
  BOOST_CHECK_THROW(logdet(a), MemoryError);
  BOOST_TEST(relative_residual(a.to_coo(), solve(a, b, {.method = Method::cg}), b) <= 1e-10);

  set_allocation_limit(1000);
  for_methods(all_methods, [&](Method method) {
    BOOST_CHECK_THROW(solve(a, b, {.method = method}), MemoryError);
  });
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
