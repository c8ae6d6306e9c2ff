// The options of the iterative methods, and what they report.
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <memory>
#include <stdexcept>

#include "support/linear_systems.hpp"

namespace spgrad::test {
namespace {

// Of the forward solve, which must reach the default tolerance.
Index iterations(const CooTensor& a, const Tensor& b, SolveOptions options) {
  options.report = std::make_shared<SolveReport>();
  BOOST_TEST(relative_residual(a, solve(a, b, options), b) <= 1e-10);
  return options.report->forward.iterations;
}

CooTensor adjoint(const CooTensor& a) { return conj(a).transpose(); }

CustomPreconditioner exact_inverse(const CooTensor& a) {
  return {[factors = factorize(a)](const Tensor& r) { return factors.solve(r); },
          [factors = factorize(adjoint(a))](const Tensor& r) { return factors.solve(r); }};
}

}  // namespace

BOOST_AUTO_TEST_SUITE(iterative_solves)

BOOST_AUTO_TEST_CASE(every_preconditioner_gives_the_same_answer) {
  for_methods(iterative_methods, [](Method method) {
    for_solver_dtypes([&](Options options) {
      Random random(1);
      const CooTensor a = matrix_for(method, random, 20, options, {2});
      const Tensor b = random.tensor({20}, options);
      for (const auto kind :
           {Preconditioner::jacobi, Preconditioner::incomplete, Preconditioner::none}) {
        subcase(text("preconditioner ", static_cast<int>(kind)),
                [&] { expect_solves(a, b, {.method = method, .preconditioner = kind}); });
      }
    });
  });
}

BOOST_AUTO_TEST_CASE(better_preconditioners_take_fewer_iterations) {
  Random random(2);
  const Tensor units = exp(random.tensor({64}, doubles()) / 2);
  const CooTensor a = laplacian(8, 8, doubles(), 0.1) * units * units.unsqueeze(1);
  const Tensor b = random.tensor({64}, doubles());
  for_methods(iterative_methods, [&](Method method) {
    const auto with = [&](Preconditioner kind) {
      return iterations(a, b, {.method = method, .preconditioner = kind});
    };
    const Index jacobi = with(Preconditioner::jacobi);
    BOOST_TEST(with(Preconditioner::incomplete) < jacobi);
    BOOST_TEST(jacobi < with(Preconditioner::none));
  });
}

BOOST_AUTO_TEST_CASE(preconditioners_cope_with_zeros_on_the_diagonal) {
  const CooTensor saddle = square(3, {0, 1, 1, 1, 2, 0, 1, 0, 3}).to_coo();
  for_methods({Method::bicgstab, Method::gmres}, [&](Method method) {
    for (const auto kind : {Preconditioner::jacobi, Preconditioner::incomplete}) {
      expect_solves(saddle, reals({1, 2, 4}), {.method = method, .preconditioner = kind});
    }
  });
}

// Getting the penalised row right is enough for a tiny residual.
BOOST_AUTO_TEST_CASE(a_penalty_does_not_hide_the_other_rows) {
  for_methods(iterative_methods, [](Method method) {
    for_solver_dtypes([&](Options options) {
      for (const double penalty : {1e12, 1e30}) {
        const CsrTensor a = square(4, {penalty, -1, 0, 0, -1, 2, -1, 0, 0, -1, 2, -1, 0, 0, -1, 1})
                                .to(options.dtype);
        const Tensor load = reals({0.7 * penalty, 0, 0, 1}).to(options.dtype);
        const Tensor expected = reals({0.7, 1.7, 2.7, 3.7});
        for (const auto kind : {Preconditioner::jacobi, Preconditioner::incomplete}) {
          const Tensor b = load.detach().requires_grad_();
          const Tensor x = solve(a, b, {.method = method, .preconditioner = kind});
          expect_near(x, expected, accuracy(options.dtype, method));
          expect_near(grad(x, {b}, load)[0], expected, accuracy(options.dtype, method));
        }
        expect_mentions(EXPECT_ERROR(SolveError, "solve",
                                     solve(a, load, {.method = method, .max_iterations = 1})),
                        {"rows scaled"});
      }
    });
  });
}

// Kershaw's matrix is positive definite, yet plain incomplete Cholesky meets a negative pivot.
BOOST_AUTO_TEST_CASE(incomplete_cholesky_survives_a_breakdown) {
  const CsrTensor a = square(4, {3, -2, 0, 2, -2, 3, -2, 0, 0, -2, 3, -2, 2, 0, -2, 3});
  expect_solves(a.to_coo(), reals({1, 2, 3, 4}),
                {.method = Method::cg, .preconditioner = Preconditioner::incomplete});
}

// The shadow residual of textbook BiCGSTAB is orthogonal to the first product.
BOOST_AUTO_TEST_CASE(a_permutation_is_solved_despite_a_breakdown) {
  for_methods({Method::bicgstab, Method::gmres}, [](Method method) {
    expect_solves(square(2, {0, 1, 1, 0}).to_coo(), reals({1, 0}), {.method = method});
  });
}

BOOST_AUTO_TEST_CASE(an_exact_preconditioner_takes_one_iteration_each_way) {
  const Options options{DType::complex128, test_device()};
  for_methods(iterative_methods, [&](Method method) {
    Random random(3);
    const CooTensor a = matrix_for(method, random, 20, options);
    const auto report = std::make_shared<SolveReport>();
    expect_solves(a, random.tensor({20, 2}, options),
                  {.method = method, .preconditioner = exact_inverse(a), .report = report});
    BOOST_TEST(report->forward.iterations == 1);
    BOOST_TEST(report->adjoint.value_or(SolveStats{}).iterations == 1);
  });
}

BOOST_AUTO_TEST_CASE(a_custom_preconditioner_gets_unrecorded_vectors_both_ways) {
  for_methods(iterative_methods, [](Method method) {
    const Tensor weight = leaf({0.5});
    int calls = 0;
    const auto apply = [&](const Tensor& r) {
      ++calls;
      const Tensor z = r * weight;
      expect(r.shape() == Shape{9} && !z.requires_grad(), text("got ", r.shape()));
      return z;
    };
    const Tensor b = Random(4).tensor({9, 2}, doubles()).requires_grad_();
    const Tensor x = solve(laplacian(3, 3, doubles(), 1), b,
                           {.method = method, .preconditioner = CustomPreconditioner{apply}});
    const int forward_calls = calls;
    sum(x).backward();
    BOOST_TEST(forward_calls > 0);
    BOOST_TEST(calls > forward_calls);
    BOOST_TEST(!weight.grad().has_value());
    expect_near(b.grad().value_or(b), ones({9, 2}), 1e-9);
  });
}

BOOST_AUTO_TEST_CASE(a_custom_preconditioner_may_return_its_argument_or_reuse_a_buffer) {
  for_methods(iterative_methods, [](Method method) {
    Random random(5);
    const CooTensor a = matrix_for(method, random, 12, doubles());
    const Tensor buffer = zeros({12}, doubles());
    for (const CustomPreconditioner& identity :
         {CustomPreconditioner{[](const Tensor& r) { return r; }},
          CustomPreconditioner{[=](const Tensor& r) { return Tensor(buffer).copy_(r); }},
          CustomPreconditioner{
              [](const Tensor& r) { return Restrider().copy(r, Strides::stepped); }}}) {
      expect_solves(a, random.tensor({12}, doubles()),
                    {.method = method, .preconditioner = identity});
    }
  });
}

BOOST_AUTO_TEST_CASE(a_faulty_custom_preconditioner_is_an_error) {
  const CooTensor a = laplacian(3, 3, doubles(), 1);
  const Tensor b = Random(6).tensor({9}, doubles());
  for_methods(iterative_methods, [&](Method method) {
    const auto with = [&](Tensor (*apply)(const Tensor&)) {
      return solve(a, b, {.method = method, .preconditioner = CustomPreconditioner{apply}});
    };
    EXPECT_ERROR(ShapeError, "solve", with([](const Tensor& r) { return r.slice(0, 0, 8); }));
    EXPECT_ERROR(DTypeError, "solve", with([](const Tensor& r) { return r.to(DType::float32); }));
    EXPECT_ERROR(DeviceError, "solve", with([](const Tensor& r) { return r.to(Device::meta()); }));
    EXPECT_ERROR(SolveError, "solve", with([](const Tensor& r) { return r * 0; }));
    EXPECT_ERROR(SolveError, "solve", with([](const Tensor& r) { return r * std::nan(""); }));
    BOOST_CHECK_THROW(with([](const Tensor&) -> Tensor { throw std::domain_error("mine"); }),
                      std::domain_error);
  });
}

BOOST_AUTO_TEST_CASE(a_good_guess_saves_iterations) {
  const CooTensor a = laplacian(6, 6, doubles(), 1);
  const Tensor b = Random(7).tensor({36}, doubles());
  const Tensor x = solve(a, b);
  for_methods(iterative_methods, [&](Method method) {
    BOOST_TEST(iterations(a, b, {.method = method, .guess = x}) == 0);
    BOOST_TEST(iterations(a, b, {.method = method, .guess = x * (1 + 1e-7)}) <
               iterations(a, b, {.method = method}));
    BOOST_TEST(iterations(a, b * 1e-25, {.method = method, .guess = x * 1e-25}) == 0);
    // As when the last step's solution is the guess, and the load has since all but vanished.
    BOOST_TEST(iterations(a, b * 1e-25, {.method = method, .guess = x}) > 0);
  });
}

BOOST_AUTO_TEST_CASE(a_guess_broadcasts_and_is_left_alone) {
  for_methods(iterative_methods, [](Method method) {
    Random random(8);
    const CooTensor a = matrix_for(method, random, 6, doubles(), {2});
    for (const Shape& shape : {Shape{}, Shape{6, 1}, Shape{2, 6, 3}}) {
      expect_solves(a, random.tensor({6, 3}, doubles()),
                    {.method = method, .guess = random.tensor(shape, doubles())});
    }
    const Tensor guess = ones({2, 6}, doubles()).requires_grad_();
    const Tensor b = random.tensor({6}, doubles());
    BOOST_TEST(!solve(a, b, {.method = method, .guess = guess}).requires_grad());
    expect_equal(guess, ones({2, 6}, doubles()));
  });
}

BOOST_AUTO_TEST_CASE(gmres_converges_across_restarts) {
  const CooTensor a = laplacian(5, 5, doubles(), 1);
  const Tensor b = Random(9).tensor({25}, doubles());
  const auto with = [&](Index restart) {
    return iterations(a, b, {.method = Method::gmres, .restart = restart});
  };
  BOOST_TEST(with(1) > with(4));
  BOOST_TEST(with(4) > with(25));
  BOOST_TEST(with(25) <= 25);
  BOOST_TEST(with(Index{1} << 40) == with(25));
}

BOOST_AUTO_TEST_CASE(the_report_gives_the_true_residual_of_each_solve) {
  for_methods(iterative_methods, [](Method method) {
    Random random(10);
    const CooTensor a = matrix_for(method, random, 40, doubles());
    const Tensor b = random.tensor({40}, doubles()).requires_grad_();
    const Tensor upstream = random.tensor({40}, doubles());
    const auto report = std::make_shared<SolveReport>();
    for (const double tolerance : {1e-3, 1e-8}) {
      const auto expect_stats = [&](const SolveStats& stats, double residual) {
        BOOST_TEST(stats.iterations > 0);
        BOOST_TEST(residual <= tolerance);
        BOOST_TEST(residual > 1e-4 * tolerance);
        BOOST_TEST(std::abs(stats.residual - residual) <= 1e-3 * residual);
      };
      const Tensor x = solve(a, b, {.method = method, .tolerance = tolerance, .report = report});
      BOOST_TEST(!report->adjoint.has_value());
      const Tensor gradient = grad(x, {b}, upstream)[0];
      expect_stats(report->forward, relative_residual(a, x, b));
      expect_stats(report->adjoint.value_or(SolveStats{}),
                   relative_residual(adjoint(a), gradient, upstream));
    }
  });
}

BOOST_AUTO_TEST_CASE(the_limit_and_the_report_are_for_the_slowest_column) {
  const CooTensor a = laplacian(5, 5, doubles(), 1);
  const Tensor hard = Random(11).tensor({25, 1}, doubles());
  const Tensor b = cat({hard * 0, hard, hard, hard * 0}, 1);
  for_methods(iterative_methods, [&](Method method) {
    const Index needed = iterations(a, hard.squeeze(1), {.method = method});
    const auto report = std::make_shared<SolveReport>();
    solve(a, b, {.method = method, .max_iterations = needed, .report = report});
    BOOST_TEST(report->forward.iterations == needed);
    BOOST_TEST(report->forward.residual > 0);
    EXPECT_ERROR(SolveError, "solve",
                 solve(a, b, {.method = method, .max_iterations = needed / 2}));
  });
}

BOOST_AUTO_TEST_CASE(direct_methods_ignore_these_options) {
  for_methods(direct_methods, [](Method method) {
    const CustomPreconditioner unused{
        [](const Tensor&) -> Tensor { throw std::domain_error("called"); }};
    expect_solves(
        laplacian(3, 3, doubles(), 1), Random(12).tensor({9}, doubles()),
        {.method = method, .max_iterations = 1, .guess = reals({7}), .preconditioner = unused});
  });
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
