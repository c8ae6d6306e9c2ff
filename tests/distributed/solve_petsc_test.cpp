// What mpi::solve does with PETSc: its options, its scalars, and the set-ups that its log counts.
#include <petscksp.h>

#include <boost/test/unit_test.hpp>
#include <cmath>
#include <sstream>

#include "distributed/split_systems.hpp"

using namespace spgrad;
using namespace spgrad::test;

namespace {

// Its matrix has started PETSc.
struct WithPetsc {
  WithPetsc() {
    static const bool is_logging = KSPInitializePackage() == 0 && PCInitializePackage() == 0 &&
                                   MatInitializePackage() == 0 && PetscLogDefaultBegin() == 0;
    expect(is_logging, "PETSc has no log");
    factorisations();
  }

  static int count_of(const char* event_name) {
    PetscLogEvent event = 0;
    PetscEventPerfInfo info{};
    PetscLogEventGetId(event_name, &event);
    PetscLogEventGetPerfInfo(0, event, &info);
    return info.count;
  }
  // The analyses and the numeric factorisations since the last call.
  std::pair<int, int> factorisations() {
    const std::pair now{count_of("MatLUFactorSym"), count_of("MatLUFactorNum")};
    const auto before = std::exchange(counted, now);
    return {now.first - before.first, now.second - before.second};
  }
  void expect_factorisations(int analyses, int numeric, Where where = Where()) {
    const auto [first, second] = factorisations();
    expect(first == analyses && second == numeric,
           text(first, " analyses and ", second, " factorisations"), where);
  }

  // The first row alone changes, so most ranks' values don't.
  Tensor values_at(int step) const {
    Tensor values = s.whole.values().clone();
    values.slice(0, 0, 1).mul_(1 + step);
    return values;
  }
  void expect_solution(const Tensor& x, const Tensor& values, Where where = Where()) const {
    const Tensor expected = solve(s.whole.with_values(values), whole_b);
    expect_near(x, s.my(expected), expected, 1e-7, where);
  }

  Random random{1};
  SplitSystem s{mesh_matrix(random, 5, Kind::unsymmetric), mpi::even_share(MPI_COMM_WORLD, 25)};
  Tensor whole_b = s.random_side(random);
  Tensor b = s.my(whole_b);
  std::pair<int, int> counted;
};

class HostsOptions {
 public:
  explicit HostsOptions(std::string options) : options_(std::move(options)) {
    PetscOptionsInsertString(nullptr, options_.c_str());
  }
  HostsOptions(const HostsOptions&) = delete;
  HostsOptions& operator=(const HostsOptions&) = delete;
  ~HostsOptions() {
    std::istringstream words(options_);
    for (std::string word; words >> word;) {
      if (word.starts_with('-')) PetscOptionsClearValue(nullptr, word.c_str());
    }
  }

 private:
  std::string options_;
};

// One more row and column, which tie the first two unknowns together.
CsrTensor with_a_constraint(const CsrTensor& a) {
  const std::int64_t n = a.shape()[0];
  const Tensor dense =
      coo({n, n, 0, 1}, {0, 1, n, n}, reals({1, -1, 1, -1}), {n + 1, n + 1}).to_dense();
  dense.slice(0, 0, n).slice(1, 0, n).copy_(a.to_dense());
  return to_csr(dense);
}

std::string all_options() {
  char* listed = nullptr;
  PetscOptionsGetAll(nullptr, &listed);
  std::string options = listed;
  expect(PetscFree(listed) == 0, "PETSc failed");
  return options;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(mpi_solve_and_petsc, WithPetsc)

BOOST_AUTO_TEST_CASE(a_loop_analyses_once_and_factorises_once_a_step) {
  Tensor x = b;
  for (int step = 0; step < 4; ++step) {
    x = mpi::solve(s.a.with_values(s.my_entries(values_at(step)).requires_grad_()), b);
    sum(x).backward();
    expect_solution(x, values_at(step));
  }
  expect_factorisations(1, 4);
}

BOOST_AUTO_TEST_CASE(values_are_compared_and_not_their_addresses) {
  Tensor x = b.clone().requires_grad_();
  for (int step = 0; step < 6; ++step) x = mpi::solve(s.a.with_values(s.a.values().clone()), x);
  sum(x).backward();
  expect_factorisations(1, 1);

  std::vector<double> lent = s.a.values().to_vector<double>();
  lent.reserve(1);
  const mpi::Matrix a = s.a.with_values(borrow(lent.data(), {std::ssize(lent)}));
  mpi::solve(a, b);
  if (my_rank() == 0) lent[0] *= 2;
  expect_solution(mpi::solve(a, b), values_at(1));
  expect_factorisations(0, 1);
}

BOOST_AUTO_TEST_CASE(each_pending_solve_goes_back_with_its_own_values) {
  for (const int steps : {4, 6}) {
    const Tensor start = whole_b.clone().requires_grad_();
    const Tensor my_start = b.clone().requires_grad_();
    Tensor x = start, my_x = my_start;
    Tensor values = s.a.values().clone();
    for (int step = 0; step < steps; ++step) {
      x = solve(s.whole.with_values(values_at(steps + step * 3)), x);
      values.copy_(s.my_entries(values_at(steps + step * 3)));
      my_x = mpi::solve(s.a.with_values(values), my_x);
    }
    const Tensor expected = grad(sum(x), {start})[0];
    expect_near(grad(sum(my_x), {my_start})[0], s.my(expected), expected);
    // Four set-ups are kept, so two of six are factorised again.
    expect_factorisations(steps == 4 ? 4 : 0, steps == 4 ? 4 : 8);
  }
}

BOOST_AUTO_TEST_CASE(graphs_that_are_dropped_keep_no_more_set_ups) {
  for (int step = 0; step < 10; ++step) {
    mpi::solve(s.a.with_values(s.my_entries(values_at(step)).requires_grad_()), b);
  }
  const auto [analyses, numeric] = factorisations();
  expect(analyses <= 4 && numeric == 10, text(analyses, " analyses for ", numeric));
}

BOOST_AUTO_TEST_CASE(no_preconditioner_is_stale) {
  for (const Preconditioner kind : {Preconditioner::incomplete, Preconditioner::amg}) {
    for (const bool has_modes : {false, true}) {
      const auto report = std::make_shared<SolveReport>();
      SolveOptions options{.method = Method::gmres, .preconditioner = kind, .report = report};
      if (has_modes) options.near_null_space = ones_like(b);
      const auto iterations = [&](const mpi::Matrix& a) {
        sum(mpi::solve(a, b.clone().requires_grad_(), options)).backward();
        return std::pair(report->forward.iterations, report->adjoint.value().iterations);
      };
      iterations(s.a);
      const SplitSystem fresh(s.whole.transpose().to_csr(), s.mine);
      expect(iterations(s.a.with_values(fresh.a.values())) == iterations(fresh.a),
             "a kept set-up took other iterations than a new one");
    }
  }
}

// The second values overrun the workspace that MUMPS 5.5 has planned for the first.
BOOST_AUTO_TEST_CASE(mumps_gets_more_room_for_delayed_pivots) {
  if (!PetscDefined(HAVE_MUMPS)) return;
  SplitSystem system(mesh_matrix(random, 30, Kind::unsymmetric),
                     mpi::even_share(MPI_COMM_WORLD, 900));
  const Tensor side = system.random_side(random);
  mpi::solve(system.a, system.my(side));
  std::vector<double> values = random.tensor({system.whole.nnz()}, float64()).to_vector<double>();
  for (double& value : values) value *= std::pow(10, -random.below(7));
  system.whole = system.whole.with_values(reals(values));
  system.expect_solved(side, {.tolerance = 1e-4}, 1e-3);
}

BOOST_AUTO_TEST_CASE(symmetry_may_come_and_go) {
  const SplitSystem symmetric(mesh_matrix(random, 5, Kind::definite), s.mine);
  for (const CsrTensor& whole : {symmetric.whole, s.whole, symmetric.whole}) {
    SplitSystem changed = s;
    changed.whole = whole;
    changed.expect_solved(whole_b, {});
  }
}

BOOST_AUTO_TEST_CASE(petscs_options_override_ours) {
  const auto report = std::make_shared<SolveReport>();
  const std::string before = all_options();
  s.expect_solved(whole_b, {.report = report});
  expect(all_options() == before, "our defaults stayed in the host's database");
  expect_factorisations(1, 1);
  for (const char* const overrides :
       {"-pc_type jacobi", "-ksp_type tfqmr -pc_type sor", "-ksp_type fgmres -pc_type asm",
        "-ksp_type bcgs -pc_type gamg", "-pc_type bjacobi -sub_pc_type sor -ksp_pc_side left"}) {
    subcase(overrides, [&] {
      const HostsOptions options(overrides);
      s.expect_solved(whole_b, {.report = report});
      expect(report->forward.iterations > 0, "it didn't iterate");
    });
  }
  const SolveOptions cg{.method = Method::cg, .report = report};
  {
    const HostsOptions options("-ksp_type gmres -ksp_rtol 1e-3");
    s.expect_solved(whole_b, cg, 0.1);
    expect(report->forward.residual > 1e-6 && report->forward.residual <= 1e-3, "another goal");
  }
  {
    const HostsOptions options("-ksp_type gmres -ksp_max_it 2");
    expect_mentions(EXPECT_ERROR(SolveError, "mpi::solve", mpi::solve(s.a, b, cg)), {"after 2"});
  }
  factorisations();
  const HostsOptions options("-ksp_type preonly -pc_type lu");
  s.expect_solved(whole_b, cg);
  expect_factorisations(1, 1);
}

BOOST_AUTO_TEST_CASE(bad_options_are_an_error_on_every_rank) {
  {
    const HostsOptions options("-ksp_type unheard_of");
    expect_mentions(EXPECT_ERROR(Error, "mpi::solve", mpi::solve(s.a, b)), {"unheard_of"});
  }
  if (rank_count() > 1) {
    const HostsOptions options(is_last_rank() ? "-pc_type jacobi" : "");
    expect_mentions(EXPECT_ERROR(SolveError, "mpi::solve", mpi::solve(s.a, b)), {"-pc_type"});
  }
  const HostsOptions prefixed("-hosts_ksp_type unheard_of");
  expect_solution(mpi::solve(s.a, b), s.whole.values());
}

BOOST_AUTO_TEST_CASE(options_that_change_the_matrix_are_refused) {
  const SolveOptions gmres{.method = Method::gmres, .preconditioner = Preconditioner::incomplete};
  for (const char* const overrides :
       {"-ksp_diagonal_scale", "-sub_pc_factor_in_place", "-pc_type eisenstat"}) {
    const HostsOptions options(overrides);
    expect_mentions(EXPECT_ERROR(SolveError, "mpi::solve", mpi::solve(s.a, b, gmres)),
                    {"change the matrix"});
  }
  const HostsOptions options("-ksp_diagonal_scale false -hosts_ksp_diagonal_scale");
  s.expect_solved(whole_b, gmres);
}

BOOST_AUTO_TEST_CASE(factors_that_drop_a_null_pivot_give_no_false_answer) {
  const SplitSystem floating(to_csr(springs(8)), mpi::even_share(MPI_COMM_WORLD, 8));
  const Tensor side = floating.my(floating.random_side(random));
  const HostsOptions options("-mat_mumps_icntl_24 1");
  EXPECT_ERROR(SolveError, "mpi::solve", mpi::solve(floating.a, side, {Method::lu}));
}

// On one rank each, as the others would wait in the cycle.
BOOST_AUTO_TEST_CASE(an_error_within_a_multigrid_cycle_is_survived) {
  const mpi::Matrix a(MPI_COMM_SELF, mesh_matrix(random, 40, Kind::definite));
  const Tensor side = ones({1600}, float64());
  const SolveOptions amg{.method = Method::gmres,
                         .preconditioner = Preconditioner::amg,
                         .near_null_space = 1 + rand({1600, 6}, 1, float64())};
  {
    const HostsOptions options("-mg_levels_pc_sor_diagonal_shift 0 -mat_no_inode");
    expect_mentions(EXPECT_ERROR(Error, "mpi::solve", mpi::solve(a, side, amg)), {"Zero diagonal"});
  }
  expect_near(mpi::matmul(a, mpi::solve(a, side, amg)), side, side);
}

BOOST_AUTO_TEST_CASE(sor_fails_on_all_ranks_for_a_zero_on_one) {
  const SplitSystem saddle(with_a_constraint(s.whole), mpi::even_share(MPI_COMM_WORLD, 26));
  const Tensor side = saddle.my(saddle.random_side(random));
  for (const char* const overrides : {"-pc_type sor", "-pc_type asm -sub_pc_type sor"}) {
    const HostsOptions options(overrides);
    expect_mentions(EXPECT_ERROR(SolveError, "mpi::solve", mpi::solve(saddle.a, side)),
                    {"zero in row 25"});
  }
}

BOOST_AUTO_TEST_CASE(superlu_dist_takes_zeros_on_the_diagonal) {
  if (!PetscDefined(HAVE_SUPERLU_DIST)) return;
  const HostsOptions options("-pc_factor_mat_solver_type superlu_dist");
  const mpi::Range rows = mpi::even_share(MPI_COMM_WORLD, 26);
  const SplitSystem saddle(with_a_constraint(s.whole), rows);
  saddle.expect_solved(saddle.random_side(random), {}, 1e-6);
  // The constraint leaves the constants free.
  const SplitSystem floating(with_a_constraint(mesh_matrix(random, 5, Kind::floating)), rows);
  const Tensor in_range = floating.my(matmul(floating.whole, floating.random_side(random)));
  expect_mentions(EXPECT_ERROR(SolveError, "mpi::solve", mpi::solve(floating.a, in_range)),
                  {"singular"});
}

BOOST_AUTO_TEST_CASE(superlu_dist) {
  if (!PetscDefined(HAVE_SUPERLU_DIST)) return;
  const HostsOptions options("-pc_factor_mat_solver_type superlu_dist");
  const int before = count_of("PCSetUp");
  // Each has two factorisations alive at once, as SuperLU_DIST can't transpose.
  for (const int step : {0, 1}) {
    SplitSystem changed = s;
    changed.whole = s.whole.with_values(values_at(step));
    changed.expect_solved(whole_b, {});
  }
  expect(count_of("PCSetUp") - before == 4, "a step took other than two factorisations");
  SplitSystem(mesh_matrix(random, 5, Kind::definite), s.mine)
      .expect_solved(whole_b, {Method::cholesky});
  const SplitSystem floating(mesh_matrix(random, 5, Kind::floating), s.mine);
  expect_mentions(EXPECT_ERROR(SolveError, "mpi::solve", mpi::solve(floating.a, b)), {"singular"});
}

BOOST_AUTO_TEST_CASE(complex_needs_a_complex_petsc) {
  for (const Kind kind : {Kind::definite, Kind::unsymmetric}) {
    const SplitSystem system(random, kind, 9, DType::complex128);
    const Tensor side = system.random_side(random);
    if (!PetscDefined(USE_COMPLEX)) {
      return expect_mentions(
          EXPECT_ERROR(DTypeError, "mpi::solve", mpi::solve(system.a, system.my(side))),
          {"complex one"});
    }
    const Method method = kind == Kind::definite ? Method::cg : Method::gmres;
    system.expect_solved(side, {kind == Kind::definite ? Method::cholesky : Method::lu});
    for (const Preconditioner preconditioner :
         {Preconditioner::jacobi, Preconditioner::incomplete, Preconditioner::amg}) {
      system.expect_solved(side, {.method = method, .preconditioner = preconditioner});
    }
    const mpi::Matrix adjoint = SplitSystem(conj(system.whole).transpose().to_csr(), system.mine).a;
    const CustomPreconditioner exact{[&](const Tensor& r) { return mpi::solve(system.a, r); },
                                     [&](const Tensor& r) { return mpi::solve(adjoint, r); }};
    system.expect_solved(side, {.method = method, .max_iterations = 1, .preconditioner = exact});
  }
}

BOOST_AUTO_TEST_SUITE_END()
