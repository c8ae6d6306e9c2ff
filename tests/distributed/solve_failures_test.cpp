// A solve that fails does so on every rank, and the next one works.
#include <petscsys.h>

#include <boost/test/unit_test.hpp>

#include "distributed/split_systems.hpp"

using namespace spgrad;
using namespace spgrad::test;

namespace {

struct SolvesAfterwards {
  void teardown() {
    expect_near(mpi::solve(s.a, b, {Method::cg}), s.my(solve(s.whole, whole_b)), whole_b);
  }

  static SplitSystem evenly(const CsrTensor& whole) {
    return {whole, mpi::even_share(MPI_COMM_WORLD, whole.shape().back())};
  }
  SplitSystem evenly(Kind kind) { return evenly(mesh_matrix(random, 4, kind)); }

  template <class E = SolveError>
  void expect_refusal(const std::string& words, const mpi::Matrix& a, const Tensor& side,
                      const SolveOptions& options = {}, Where where = Where()) const {
    const auto call = [&] { mpi::solve(a, side, options); };
    expect_mentions(expect_error(typeid(E), "mpi::solve", call, where), {words}, where);
  }
  // The last rank alone has `wrong`.
  template <class E = SolveError>
  void expect_refusal_of(const std::string& words, const SolveOptions& wrong,
                         const SolveOptions& right = {}, Where where = Where()) const {
    expect_refusal<E>(words, s.a, b, is_last_rank() ? wrong : right, where);
  }

  std::optional<ConvergenceError> failure_of(const SolveOptions& options) const {
    try {
      mpi::solve(s.a, b, options);
    } catch (const ConvergenceError& error) {
      return error;
    }
    return {};
  }

  Random random{1};
  SplitSystem s = evenly(Kind::definite);
  Tensor whole_b = s.random_side(random);
  Tensor b = s.my(whole_b);
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(mpi_solve_failures, SolvesAfterwards)

BOOST_AUTO_TEST_CASE(bad_operands) {
  const auto on_last = [&](const Tensor& wrong) { return is_last_rank() ? wrong : b; };
  expect_refusal<ShapeError>("17 rows", s.a, on_last(zeros({17}, float64())));
  expect_refusal<DTypeError>("float32", s.a, on_last(b.to(DType::float32)));
  expect_refusal("right-hand side holds NaN", s.a, on_last(b * test::nan));
  expect_refusal("matrix holds NaN", s.a.with_values(s.a.values() * (is_last_rank() ? inf : 1)), b);
  for (const DType dtype : {DType::float16, DType::int32}) {
    expect_refusal<DTypeError>("too coarse", s.a.with_values(s.a.values().to(dtype)), b.to(dtype));
  }
  const mpi::Matrix wide(MPI_COMM_WORLD, rows_of(s.whole, s.mine).slice(0, 0, 1), s.mine.size());
  expect_refusal<ShapeError>("square", wide, b.slice(0, 0, 1));
  if (rank_count() == 1) return;
  const mpi::Matrix askew(MPI_COMM_WORLD, rows_of(s.whole, s.mine), is_last_rank() ? 16 : 0);
  expect_refusal<ShapeError>("my_columns", askew, b);
}

BOOST_AUTO_TEST_CASE(bad_options) {
  const SolveOptions cg{Method::cg};
  expect_refusal_of("no method", {static_cast<Method>(99)});
  expect_refusal_of("positive", {.tolerance = 0});
  expect_refusal_of("0 or more", {.max_iterations = -1});
  expect_refusal_of("1 or more", {.restart = 0});
  expect_refusal_of("empty", {.preconditioner = CustomPreconditioner{}});
  expect_refusal_of<ShapeError>("broadcast", {.method = Method::cg, .guess = stack({b, b})}, cg);
  expect_refusal_of("guess holds NaN", {.method = Method::cg, .guess = b * test::nan}, cg);
  expect_refusal_of<ShapeError>("null_space", {.null_space = ones({17}, float64())});
  expect_refusal_of<DTypeError>("null_space", {.null_space = b.to(DType::float32)});
}

BOOST_AUTO_TEST_CASE(options_that_differ) {
  if (rank_count() == 1) return;
  expect_refusal_of("method is cg", {Method::cg});
  expect_refusal_of("tolerance is 0.001", {.tolerance = 1e-3});
  expect_refusal_of("max_iterations is 5", {.max_iterations = 5});
  expect_refusal_of("restart is 5", {.restart = 5});
  expect_refusal_of("amg", {.method = Method::cg, .preconditioner = Preconditioner::amg},
                    {Method::cg});
  expect_refusal_of<ShapeError>("null_space", {.null_space = b});
}

BOOST_AUTO_TEST_CASE(a_matrix_that_does_not_suit_the_method) {
  const SplitSystem unsymmetric = evenly(Kind::unsymmetric);
  for (const Method method : {Method::cholesky, Method::ldl, Method::cg, Method::minres}) {
    expect_refusal("isn't Hermitian", unsymmetric.a, b, {method});
  }
  const SplitSystem negative = evenly(Kind::indefinite);
  const SplitSystem shifted = evenly(to_csr(s.whole.to_dense() - 2 * eye(16, float64())));
  for (const Method method : {Method::cholesky, Method::cg}) {
    expect_refusal("diagonal isn't positive in row 0", negative.a, b, {method});
    // Only MUMPS's real factors have an inertia.
    if (method == Method::cg || (PetscDefined(HAVE_MUMPS) && !PetscDefined(USE_COMPLEX))) {
      expect_refusal("not positive definite", shifted.a, b, {method});
    } else {
      shifted.expect_solved(whole_b, {method});
    }
  }
  const CustomPreconditioner negation{[](const Tensor& r) { return -r; }};
  expect_refusal("the preconditioner proved", s.a, b,
                 {.method = Method::minres, .preconditioner = negation});
  expect_refusal("diagonal is zero", s.a.with_values(0 * s.a.values()), b,
                 {.method = Method::gmres, .preconditioner = Preconditioner::amg});
}

BOOST_AUTO_TEST_CASE(a_singular_matrix) {
  const SplitSystem floating = evenly(Kind::floating);
  const Tensor in_range = s.my(matmul(floating.whole, whole_b));
  for (const Method method : {Method::automatic, Method::cholesky, Method::lu}) {
    for (const Tensor& side : {b, in_range, 0 * b}) {
      expect_refusal("singular", floating.a, side, {method});
    }
  }
  const SplitSystem blank = evenly(to_csr(zeros({16, 16}, float64())));
  expect_refusal("singular", blank.a, b);
  for (const Method method : {Method::cg, Method::minres, Method::bicgstab, Method::gmres}) {
    expect_refusal("", floating.a, b, {.method = method, .max_iterations = 40});
    expect_refusal("", blank.a, b,
                   {.method = method, .preconditioner = Preconditioner::incomplete});
  }
}

BOOST_AUTO_TEST_CASE(incomplete_factors_of_a_part_that_floats_come_to_an_end) {
  const Tensor dense = eye(8, float64());
  dense.slice(0, 4, 8).slice(1, 4, 8).copy_(springs(4));
  for (const double unit : {0x1p-30, 1.0, 0x1p10}) {
    const SplitSystem parts = evenly(to_csr(unit * dense));
    for (const Method method : {Method::cg, Method::gmres}) {
      expect_refusal(
          "", parts.a, ones({parts.mine.size()}, float64()),
          {.method = method, .max_iterations = 40, .preconditioner = Preconditioner::incomplete});
    }
  }
}

// Its coarsest level is exactly zero, which only one rank sees.
BOOST_AUTO_TEST_CASE(multigrid_fails_on_all_ranks_and_works_again) {
  const SolveOptions amg{
      .method = Method::cg, .max_iterations = 20, .preconditioner = Preconditioner::amg};
  for (const std::int64_t n : {4, 7, 12}) {
    const SplitSystem clique = evenly(to_csr(n * eye(n, float64()) - 1));
    expect_refusal("", clique.a, ones({clique.mine.size()}, float64()), amg);
  }
  s.expect_solved(whole_b, amg);
}

BOOST_AUTO_TEST_CASE(a_residual_that_is_small_by_luck) {
  // The equations contradict each other, but in each row 3 x rounds to what suits it.
  const SplitSystem pair = evenly(to_csr(reals({3, -3, 1, -1}, {2, 2})));
  const Tensor x = reals({0x1p52 + 1, 0x1p52});
  expect_refusal("seems singular", pair.a, pair.my(reals({4, 1})),
                 {.method = Method::gmres, .guess = pair.my(x)});
}

BOOST_AUTO_TEST_CASE(a_wrong_null_space) {
  const Tensor constants = ones_like(b);
  expect_refusal("not a null vector", s.a, b, {.null_space = constants});
  const SplitSystem floating = evenly(Kind::floating);
  expect_refusal("column 1", floating.a, b, {.null_space = stack({constants, constants}, 1)});
}

BOOST_AUTO_TEST_CASE(a_solution_that_overflows) {
  const Tensor tiny = (s.a.values() * 1e-30).to(DType::float32);
  expect_refusal("overflows", s.a.with_values(tiny), (b * 1e30).to(DType::float32));
  expect_refusal("overflows", s.a.with_values(s.a.values() * 1e-20), b * 1e300, {Method::cg});
}

BOOST_AUTO_TEST_CASE(every_rank_gets_its_part_of_the_best_iterate) {
  for (const Method method : {Method::cg, Method::minres, Method::bicgstab, Method::gmres}) {
    const ConvergenceError error = failure_of({.method = method, .max_iterations = 3}).value();
    expect_mentions(error.what(), {"mpi::solve: ", "after 3 iterations", "max_iterations"});
    const Tensor r = b - mpi::matmul(s.a, error.best_iterate);
    const Tensor residual = sqrt(mpi::all_reduce(MPI_COMM_WORLD, sum(r * r))) / norm(whole_b);
    expect_close(reals({error.stats.residual}, {}), residual);
    expect(error.stats.iterations == 3 && error.stats.residual < 0.5, error.what());
  }
}

BOOST_AUTO_TEST_CASE(gmres_gives_up_when_it_stagnates) {
  if (rank_count() > 1) return;  // it takes a thousand iterations
  const SplitSystem turn = evenly(coo({0, 1}, {1, 0}, reals({1, -1}), {2, 2}).to_csr());
  expect_refusal("stagnated", turn.a, reals({1, 2}), {.method = Method::gmres, .restart = 1});
}

BOOST_AUTO_TEST_CASE(a_level_residual_has_time_to_cross_a_long_mesh) {
  if (rank_count() > 1) return;  // it takes a thousand iterations
  constexpr std::int64_t n = 8000;
  std::vector<std::int64_t> rows, columns;
  std::vector<double> values;
  for (std::int64_t i = 0; i < n; ++i) {
    for (std::int64_t j = std::max<std::int64_t>(i - 1, 0); j < std::min(i + 2, n); ++j) {
      rows.push_back(i);
      columns.push_back(j);
      values.push_back(i == j ? 2 : -1);
    }
  }
  const SplitSystem chain = evenly(coo(rows, columns, reals(values), {n, n}).to_csr());
  const auto monitor = [](const SolveStats& now) { return now.iterations < 1100; };
  expect_refusal("stopped by the monitor", chain.a, ones({n}, float64()),
                 {.method = Method::bicgstab, .monitor = monitor});
}

BOOST_AUTO_TEST_CASE(one_ranks_monitor_stops_all) {
  for (const Method method : {Method::cg, Method::minres, Method::bicgstab, Method::gmres}) {
    std::vector<std::int64_t> seen;
    SolveOptions options{.method = method, .restart = 2};
    if (is_last_rank()) {
      options.monitor = [&](const SolveStats& now) {
        seen.push_back(now.iterations);
        return now.iterations < 3 && now.residual > 0;
      };
    }
    const ConvergenceError error = failure_of(options).value();
    expect_mentions(error.what(), {"stopped by the monitor after 3"});
    expect(error.stats.residual < 0.5, error.what());
    if (is_last_rank()) expect_indices(seen, {1, 2, 3});
  }
}

BOOST_AUTO_TEST_CASE(a_function_throws_on_one_rank) {
  const auto fail_on_last = [](bool is_time) {
    if (is_time && is_last_rank()) throw IndexError("mpi::solve: the user's own");
  };
  for (const Method method : {Method::cg, Method::minres, Method::bicgstab, Method::gmres}) {
    const auto monitor = [&](const SolveStats& now) {
      fail_on_last(now.iterations == 2);
      return true;
    };
    expect_refusal<IndexError>("own", s.a, b, {.method = method, .monitor = monitor});
    for (const int failing : {0, 2}) {
      int calls = 0;
      const CustomPreconditioner collective{[&](const Tensor& r) {
        fail_on_last(calls++ == failing);
        return mpi::matmul(s.a, r);
      }};
      expect_refusal<IndexError>("own", s.a, b, {.method = method, .preconditioner = collective});
    }
  }
  const CustomPreconditioner misshapen{[](const Tensor& r) {
    return is_last_rank() ? cat({r, r}) : r;
  }};
  expect_refusal<ShapeError>("returned shape", s.a, b,
                             {.method = Method::cg, .preconditioner = misshapen});
  const CustomPreconditioner failing{[&](const Tensor& r) {
    return mpi::solve(s.a, r, {.method = Method::cg, .max_iterations = 1});
  }};
  expect_refusal("inside the preconditioner", s.a, b,
                 {.method = Method::cg, .preconditioner = failing});
  const CustomPreconditioner not_finite{
      [](const Tensor& r) { return r * (is_last_rank() ? test::nan : 1); }};
  expect_refusal("", s.a, b, {.method = Method::cg, .preconditioner = not_finite});
  const CustomPreconditioner identity{[](const Tensor& r) { return r; }};
  s.expect_solved(whole_b, {.method = Method::cg, .preconditioner = identity});
}

BOOST_AUTO_TEST_CASE(backward_fails_and_leaves_no_gradient) {
  const Tensor side = b.clone().requires_grad_();
  const SolveOptions only_forward{
      .method = Method::cg, .max_iterations = 1, .guess = s.my(solve(s.whole, whole_b))};
  expect_mentions(
      EXPECT_ERROR(SolveError, "backward", sum(mpi::solve(s.a, side, only_forward)).backward()),
      {"adjoint solve"});
  const Tensor g = b * (is_last_rank() ? test::nan : 1);
  EXPECT_ERROR(SolveError, "backward", mpi::solve(s.a, side).backward(g));
  expect(!side.grad(), "a pass that failed left a gradient");
}

BOOST_AUTO_TEST_SUITE_END()
