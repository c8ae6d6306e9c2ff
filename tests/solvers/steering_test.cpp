// Watching and steering the iterative methods, their blocks of columns, and how they give up.
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <memory>
#include <stdexcept>

#include "support/linear_systems.hpp"

namespace spgrad::test {
namespace {

// 1 on the diagonal below the main one, and in the corner. Restarted GMRES gains nothing on it.
CsrTensor cyclic_shift(Index n) {
  std::vector<Index> rows(n);
  std::vector<Index> cols(n);
  for (Index i = 0; i < n; ++i) {
    rows[i] = (i + 1) % n;
    cols[i] = i;
  }
  return coo(rows, cols, ones({n}, doubles()), {n, n}).to_csr();
}

Tensor first_unit_vector(Index n) { return cat({ones({1}, doubles()), zeros({n - 1}, doubles())}); }

}  // namespace

BOOST_AUTO_TEST_SUITE(steered_solves)

BOOST_AUTO_TEST_CASE(minres_solves_indefinite_systems) {
  for_solver_dtypes([](Options options) {
    Random random(1);
    const CooTensor definite = positive_definite(random, 12, options);
    const CooTensor coupling = dominant(random, 12, options) / 16;
    const Tensor upper = cat({definite.to_dense(), coupling.to_dense()}, 1);
    const Tensor lower = cat({conj(coupling.to_dense()).transpose(), -definite.to_dense()}, 1);
    for (const auto kind : {Preconditioner::jacobi, Preconditioner::none}) {
      expect_solves(to_coo(cat({upper, lower})), random.tensor({24, 3}, options),
                    {.method = Method::minres, .preconditioner = kind});
    }
  });
  // CG's first curvature is 0 here, and MINRES's first step is.
  expect_solves(square(2, {0, 1, 1, 0}).to_coo(), reals({1, 0}), {.method = Method::minres});
}

BOOST_AUTO_TEST_CASE(minres_refuses_what_is_not_hermitian_or_definite) {
  const Tensor b = reals({1, 2});
  expect_mentions(EXPECT_ERROR(SolveError, "solve",
                               solve(square(2, {2, 0, 1, -2}), b, {.method = Method::minres})),
                  {"not symmetric", "both triangles"});
  const CustomPreconditioner negative{[](const Tensor& r) { return -r; }};
  expect_mentions(EXPECT_ERROR(SolveError, "solve",
                               solve(square(2, {2, 1, 1, -2}), b,
                                     {.method = Method::minres, .preconditioner = negative})),
                  {"the preconditioner", "not positive definite"});
}

// Constant columns end after one iteration, zero ones before it, and the others when they will.
BOOST_AUTO_TEST_CASE(columns_of_a_block_end_at_different_times) {
  for_methods(iterative_methods, [](Method method) {
    for_solver_dtypes([&](Options options) {
      const CooTensor a = laplacian(7, 5, options, 1);
      for (const Index width : {2, 3, 7, 16, 19}) {
        Random random(width);
        const Tensor b = random.tensor({35, width}, options);
        for (Index j = 1; j < width; j += 3) b.select(1, j).copy_(ones({35}, options) * (j % 2));
        if (width > 2) b.select(1, 2).copy_(eye(35, options).select(1, 17) * 1e-9);
        for (const auto kind : {Preconditioner::jacobi, Preconditioner::none}) {
          const Tensor x = solve(a, b, {.method = method, .preconditioner = kind, .restart = 9});
          const Tensor expected = solve(a, b);
          for (Index j = 0; j < width; ++j)
            expect_near(x.select(1, j), expected.select(1, j), accuracy(options.dtype, method));
        }
      }
    });
  });
}

BOOST_AUTO_TEST_CASE(a_batch_of_one_matrix_serves_a_batch_of_sides) {
  for_methods(iterative_methods, [](Method method) {
    Random random(2);
    expect_solves(matrix_for(method, random, 6, doubles(), {1}),
                  random.tensor({3, 6, 2}, doubles()), {.method = method});
  });
}

BOOST_AUTO_TEST_CASE(a_block_has_the_same_bits_on_any_number_of_threads) {
  const RestoreRuntime restore;
  const Options host{DType::float64, Device::cpu()};
  const CooTensor a = laplacian(70, 70, host, 2);
  const Tensor b = Random(2).tensor({4900, 5}, host);
  for_methods(iterative_methods, [&](Method method) {
    set_num_threads(1);
    const Tensor alone = solve(a, b, {.method = method});
    set_num_threads(3);
    expect_equal(solve(a, b, {.method = method}), alone);
  });
}

BOOST_AUTO_TEST_CASE(the_monitor_sees_every_iteration_both_ways) {
  const CooTensor a = laplacian(6, 6, doubles(), 0.5);
  for_methods(iterative_methods, [&](Method method) {
    for (const Shape& shape : {Shape{36}, Shape{36, 4}, Shape{3, 36, 1}}) {
      std::vector<SolveStats> seen;
      const auto report = std::make_shared<SolveReport>();
      const auto expect_seen = [&](const SolveStats& last) {
        BOOST_TEST_REQUIRE(std::ssize(seen) == last.iterations);
        for (Index i = 0; i < last.iterations; ++i) BOOST_TEST(seen[i].iterations == i + 1);
        BOOST_TEST(seen.front().residual > 1e-2);
        BOOST_TEST(seen.back().residual <= 1e-10);
        BOOST_TEST(seen.back().residual <= 1.01 * last.residual);
        seen.clear();
      };
      const Tensor b = (Random(3).tensor(shape, doubles()) * 1e6).requires_grad_();
      const auto note = [&](const SolveStats& stats) { return seen.push_back(stats), true; };
      const Tensor x =
          solve(a, b, {.method = method, .restart = 8, .report = report, .monitor = note});
      expect_seen(report->forward);
      sum(x * x).backward();
      expect_seen(report->adjoint.value_or(SolveStats{}));
    }
  });
}

BOOST_AUTO_TEST_CASE(the_monitor_can_end_a_solve) {
  const CooTensor a = laplacian(8, 8, doubles(), 0.5);
  const Tensor b = Random(4).tensor({64, 20}, doubles());
  for_methods(iterative_methods, [&](Method method) {
    int calls = 0;
    const auto error = convergence_error(
        [&] { solve(a, b, {.method = method, .monitor = [&](auto&) { return ++calls < 5; }}); });
    expect_mentions(error.what(), {"solve: ", "monitor", "5 iterations"});
    BOOST_TEST(calls == 5);
    BOOST_TEST(error.stats.iterations == 5);
    BOOST_TEST(error.stats.residual == 1);  // the second block has not begun
    BOOST_TEST(relative_residual(a, error.best_iterate.select(1, 0), b.select(1, 0)) < 0.3);

    const auto throws = [](const SolveStats&) -> bool { throw std::domain_error("mine"); };
    BOOST_CHECK_THROW(solve(a, b, {.method = method, .monitor = throws}), std::domain_error);
  });
}

BOOST_AUTO_TEST_CASE(a_failure_gives_its_figures_and_an_iterate_to_go_on_from) {
  for_methods(iterative_methods, [](Method method) {
    for_solver_dtypes([&](Options options) {
      const CooTensor a = laplacian(9, 9, options, 0.1);
      const Tensor b = Random(5).tensor({81}, options).requires_grad_();
      const auto error =
          convergence_error([&] { solve(a, b, {.method = method, .max_iterations = 8}); });
      const Tensor& best = error.best_iterate;
      expect(best.shape() == b.shape() && best.dtype() == b.dtype() &&
                 best.device() == b.device() && !best.requires_grad(),
             "the iterate is unlike the solution");
      const double residual = relative_residual(a, best, b);
      BOOST_TEST(error.stats.iterations == 8);
      BOOST_TEST(residual < 0.3);
      BOOST_TEST(std::abs(error.stats.residual - residual) < 1e-2 * residual);
      expect_near(solve(a, b, {.method = method, .guess = best}), solve(a, b),
                  10 * accuracy(options.dtype, method));
    });
  });
}

BOOST_AUTO_TEST_CASE(one_failing_item_leaves_the_others_solved) {
  const CooTensor hard = laplacian(9, 9, doubles(), 1e-3);
  const CooTensor easy = laplacian(9, 9, doubles(), 1e3);
  const CooTensor a = hard.with_values(stack({hard.values(), easy.values()}));
  const Tensor b = Random(6).tensor({81}, doubles());
  for_methods(iterative_methods, [&](Method method) {
    const auto error =
        convergence_error([&] { solve(a, b, {.method = method, .max_iterations = 6}); });
    expect_mentions(error.what(), {"matrix 0 of the batch"});
    expect_near(error.best_iterate.select(0, 1), solve(easy, b), 1e-9);
  });
}

BOOST_AUTO_TEST_CASE(an_adjoint_guess_saves_iterations) {
  for_methods(iterative_methods, [](Method method) {
    Random random(7);
    const CooTensor a = matrix_for(method, random, 30, doubles());
    const Tensor b = random.tensor({30}, doubles()).requires_grad_();
    const Tensor upstream = random.tensor({30}, doubles());
    const Tensor expected = grad(solve(a, b), {b}, upstream)[0];
    const auto report = std::make_shared<SolveReport>();
    const auto iterations = [&](const Tensor& guess) {
      const Tensor x = solve(a, b, {.method = method, .report = report, .adjoint_guess = guess});
      expect_near(grad(x, {b}, upstream)[0], expected, 1e-9);
      BOOST_TEST(report->forward.iterations > 0);
      return report->adjoint.value_or(SolveStats{-1}).iterations;
    };
    BOOST_TEST(iterations(expected) == 0);
    BOOST_TEST(iterations(expected * (1 + 1e-7)) < iterations(upstream * 100));
    EXPECT_ERROR(ShapeError, "solve", iterations(reals({1, 2})));
    EXPECT_ERROR(DTypeError, "solve", iterations(expected.to(DType::float32)));
    expect_mentions(EXPECT_ERROR(SolveError, "grad", iterations(expected * nan)),
                    {"adjoint guess"});
  });
}

BOOST_AUTO_TEST_CASE(gmres_gives_up_on_a_plateau) {
  constexpr Index n = 3000;
  // With a little on the diagonal each cycle gains something, but far too little.
  const CsrTensor a = cyclic_shift(n) + sparse_eye(n, doubles()) * 0.9999;
  const auto error = convergence_error([&] {
    solve(a,
          ones({n}, doubles()) * 1e-3 + cos(arange(n).to(DType::float64).to(test_device()) * 3.1),
          {.method = Method::gmres, .restart = 2});
  });
  expect_mentions(error.what(), {"stagnated", "restart"});
  BOOST_TEST(error.stats.iterations < 10 * n * 2 / 3);
  BOOST_TEST(convergence_error([&] {
               solve(cyclic_shift(n), first_unit_vector(n),
                     {.method = Method::gmres, .restart = 5});
             }).stats.iterations == 5);
}

// A residual that stays up while the load's effect travels along a chain is no stagnation.
BOOST_AUTO_TEST_CASE(a_long_chain_is_given_its_time) {
  constexpr Index n = 1500;
  const CsrTensor a = laplacian(n, 1, doubles()).to_csr() + diag(first_unit_vector(n));
  const Tensor b = ones({n}, doubles());
  for_methods({Method::cg, Method::minres, Method::bicgstab}, [&](Method method) {
    expect_near(solve(a, b, {.method = method}), solve(a, b), 1e-6);
  });
}

BOOST_AUTO_TEST_CASE(minres_gives_up_where_there_is_no_solution) {
  const CooTensor a = laplacian(30, 30, doubles());
  const Tensor b = Random(8).tensor({900}, doubles()) + 1;
  const auto error = convergence_error([&] { solve(a, b, {.method = Method::minres}); });
  expect_mentions(error.what(), {"has a solution"});
  BOOST_TEST(error.stats.iterations <= 3000);
  BOOST_TEST(error.stats.residual > 0.5);
}

BOOST_AUTO_TEST_CASE(gmres_is_not_judged_before_it_has_restarted) {
  constexpr Index n = 520;
  const CsrTensor a = cyclic_shift(n) + sparse_eye(n, doubles()) * 0.5;
  const Tensor b = first_unit_vector(n);
  expect_near(solve(a, b, {.method = Method::gmres, .restart = n}), solve(a, b), 1e-9);
}

// Under an even load, CG's residual stays above the first one until near the end.
BOOST_AUTO_TEST_CASE(an_interrupted_cg_gives_its_last_iterate) {
  const CsrTensor a = laplacian(200, 1, doubles()).to_csr() + diag(first_unit_vector(200));
  const Tensor b = ones({200}, doubles());
  const auto error =
      convergence_error([&] { solve(a, b, {.method = Method::cg, .max_iterations = 150}); });
  expect_near(error.best_iterate, solve(a, b), 0.1);
}

BOOST_AUTO_TEST_CASE(an_inner_failure_does_not_pass_for_the_outer_one) {
  const CooTensor a = laplacian(6, 6, doubles(), 0.1);
  const CustomPreconditioner inner{
      [&](const Tensor& r) { return solve(a, r, {.method = Method::cg, .max_iterations = 2}); }};
  try {
    solve(a, first_unit_vector(36), {.method = Method::gmres, .preconditioner = inner});
    BOOST_ERROR("nothing was thrown");
  } catch (const SolveError& error) {
    BOOST_TEST(dynamic_cast<const ConvergenceError*>(&error) == nullptr);
    expect_mentions(error.what(), {"inside the preconditioner", "2 iterations of CG"});
  }
}

BOOST_AUTO_TEST_CASE(factorize_keeps_an_iterative_method) {
  for_methods(iterative_methods, [](Method method) {
    Random random(9);
    const CooTensor a = matrix_for(method, random, 20, doubles()).requires_grad_();
    const Tensor b = random.tensor({20}, doubles());
    const auto report = std::make_shared<SolveReport>();
    Tensor guess = zeros({20}, doubles());
    const Factorization kept = factorize(a, {.method = method,
                                             .guess = guess,
                                             .preconditioner = Preconditioner::incomplete,
                                             .report = report});
    BOOST_TEST((kept.method() == method));
    const Tensor x = kept.solve(b);
    BOOST_TEST(report->forward.iterations > 0);
    expect_near(x, solve(a, b), 1e-9);
    expect_near(grad(sum(x), {a.values()})[0], grad(sum(solve(a, b)), {a.values()})[0], 1e-8);

    guess.copy_(x.detach());
    kept.solve(b);
    BOOST_TEST(report->forward.iterations == 0);

    const CooTensor twice = a.with_values(stack({a.values(), a.values() * 2}));
    expect_near(kept.refactorize(twice).solve(b), stack({x, x / 2}), 1e-9);
    EXPECT_ERROR(SolveError, "logdet", kept.logdet());
    EXPECT_ERROR(ShapeError, "solve", kept.solve(ones({20, 2}, doubles())));
  });
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
