#include "distributed/solve/petsc_solver.hpp"

#include <algorithm>
#include <cmath>

#include "distributed/solve/block_shifts.hpp"

// Weak, as it is there only if PETSc has brought hypre in.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::weak, gnu::visibility("default")]] int HYPRE_ClearAllErrors();

namespace spgrad::mpi::detail {
namespace {

constexpr unsigned has_broken_down = 1, lacks_memory = 2;
constexpr int most_workspace = 2500;
// What the last half of the iterations must bring the least residual down to.
constexpr double least_progress = 0.999;

// Its value is an error code, which is an enum in later versions.
constexpr auto petsc_success = static_cast<PetscErrorCode>(0);

// After one failure hypre would fail every later call of the process, as PETSc leaves its flag set.
void forget_hypres_error(PetscErrorCode code) {
  if (code == PETSC_ERR_LIB && HYPRE_ClearAllErrors != nullptr) HYPRE_ClearAllErrors();
}

PC preconditioner_of(KSP ksp) {
  PC pc = nullptr;
  check_petsc(KSPGetPC(ksp, &pc));
  return pc;
}

Cycle::Ending ending_for(KSPConvergedReason reason) {
  switch (reason) {
    case KSP_DIVERGED_ITS:
      return Cycle::Ending::out_of_iterations;
    case KSP_DIVERGED_INDEFINITE_MAT:
      return Cycle::Ending::indefinite_matrix;
    case KSP_DIVERGED_INDEFINITE_PC:
      return Cycle::Ending::indefinite_preconditioner;
    case KSP_DIVERGED_PC_FAILED:
      return Cycle::Ending::failed_preconditioner;
    default:
      return Cycle::Ending::by_itself;
  }
}

}  // namespace

struct PetscSolver::Run {
  Cycle& cycle;
  std::optional<std::int64_t> next_judgement;
  bool has_norms = true;
  PetscReal absolute_goal = 0, most_growth = 0;
  double first = 0, least = 1, least_at_half = 1;
  std::int64_t seen = 0;

  static PetscErrorCode test(KSP /*ksp*/, PetscInt iterations, PetscReal norm,
                             KSPConvergedReason* reason, void* slot) {
    *reason = (*static_cast<Run**>(slot))->verdict(iterations, static_cast<double>(norm));
    return petsc_success;
  }

  template <bool conjugates>
  static PetscErrorCode precondition(PC pc, Vec r, Vec out) {
    Run** slot = nullptr;
    const PetscErrorCode code = PCShellGetContext(pc, static_cast<void*>(&slot));
    if (code == petsc_success) (*slot)->cycle.users.precondition(out, r, conjugates);
    return code;
  }

  KSPConvergedReason verdict(std::int64_t iterations, double norm) {
    if (iterations == 0) first = norm;
    const double left = has_norms && first > 0 ? norm / first : 1;
    // GMRES asks again when it restarts.
    if (iterations > std::exchange(seen, iterations)) {
      if (has_norms && has_stagnated(iterations, left)) cycle.ending = Cycle::Ending::stagnated;
      const SolveStats now{cycle.before.iterations + iterations, cycle.before.residual * left};
      if (!cycle.users.lets_go_on(now)) cycle.ending = Cycle::Ending::stopped;
    }
    // Any of these makes the method return its iterate.
    if (cycle.users.has_failed() || cycle.ending != Cycle::Ending::by_itself) {
      return KSP_DIVERGED_ITS;
    }
    if (!(left < most_growth)) return KSP_DIVERGED_DTOL;
    const bool is_done = has_norms && (left <= cycle.reduction || norm <= absolute_goal);
    return is_done ? KSP_CONVERGED_RTOL : KSP_CONVERGED_ITERATING;
  }

  bool has_stagnated(std::int64_t iterations, double left) {
    least = std::min(least, left);
    if (!next_judgement) return false;
    if (iterations <= *next_judgement / 2) least_at_half = least;
    if (iterations < *next_judgement) return false;
    *next_judgement *= 2;
    return least > least_progress * std::exchange(least_at_half, least);
  }
};

bool PetscSolver::set_up(Communicator& communicator, const Recipe& recipe, Mat a, Mat p,
                         const Traits& traits) {
  if (recipe.uses("superlu_dist")) p = isolated_.copy_of(p, communicator);
  for (;; workspace_ *= 5) {
    const OptionList wanted = recipe.defaults(traits, workspace_);
    const DefaultOptions defaults(wanted);
    if (std::exchange(defaults_, wanted) != wanted) configure(communicator, recipe);
    check_petsc(KSPSetOperators(ksp_, a, p));
    const unsigned found =
        communicator.agree("the end of PETSc's set-up", try_set_up(recipe, traits));
    if ((found & lacks_memory) == 0) return found == 0;
    // MUMPS's estimate doesn't allow for the pivots that it has to delay.
    if (!recipe.uses("mumps") || workspace_ >= most_workspace) {
      refuse<MemoryError>(
          "the factors don't fit in memory; use an iterative method, or more machines");
    }
  }
}

void PetscSolver::configure(Communicator& communicator, const Recipe& recipe) {
  check_petsc(KSPCreate(communicator.handle(), ksp_.out()));
  check_petsc(KSPSetFromOptions(ksp_));
  check_petsc(KSPSetConvergenceTest(ksp_, Run::test, static_cast<void*>(&run_), nullptr));
  if (!recipe.calls_users_preconditioner()) return;
  PC pc = preconditioner_of(ksp_);
  check_petsc(PCShellSetContext(pc, static_cast<void*>(&run_)));
  check_petsc(PCShellSetApply(pc, Run::precondition<false>));
  check_petsc(PCShellSetApplyTranspose(pc, Run::precondition<petsc_is_complex>));
}

// It may fail on this rank alone, so an agreement comes next.
unsigned PetscSolver::try_set_up(const Recipe& recipe, const Traits& traits) {
  PC pc = preconditioner_of(ksp_);
  PetscErrorCode code = KSPSetUp(ksp_);
  if (code == petsc_success && has_type(pc, PCBJACOBI)) {
    choose_block_shifts(pc, recipe.wants_positive_pivots(traits));
  }
  if (code == petsc_success) code = KSPSetUpOnBlocks(ksp_);
  forget_hypres_error(code);
  if (code == PETSC_ERR_LIB && recipe.is_multigrid()) return has_broken_down;
  check_petsc(code);

  PCFailedReason reason = PC_NOERROR;
  check_petsc(PCGetFailedReason(pc, &reason));
  if (reason != PC_NOERROR) return reason == PC_FACTOR_OUTMEMORY ? lacks_memory : has_broken_down;
#if defined(PETSC_HAVE_MUMPS)
  if (recipe.uses("mumps") && recipe.needs_definite() && has_type(pc, PCCHOLESKY)) {
    Mat factors = nullptr;
    PetscInt negative_pivots = 0;
    check_petsc(PCFactorGetMatrix(pc, &factors));
    check_petsc(MatMumpsGetInfog(factors, 12, &negative_pivots));
    if (negative_pivots > 0) return has_broken_down;
  }
#endif
  return 0;
}

void PetscSolver::run(Vec x, Vec b, bool adjoint, Cycle& cycle) {
  Run run{cycle, cycle.patience};
  KSPNormType norm_type = KSP_NORM_NONE;
  check_petsc(KSPGetNormType(ksp_, &norm_type));
  run.has_norms = norm_type != KSP_NORM_NONE;
  check_petsc(KSPGetTolerances(ksp_, nullptr, &run.absolute_goal, &run.most_growth, nullptr));
  const std::int64_t most = std::numeric_limits<PetscInt>::max() - 1;
  check_petsc(KSPSetTolerances(ksp_, std::min(cycle.reduction, 0.5), run.absolute_goal,
                               run.most_growth,
                               static_cast<PetscInt>(std::min(cycle.max_iterations, most))));

  // Aᴴ x = b is Aᵀ conj(x) = conj(b).
  const auto conjugate = [&](Vec v) {
    if (adjoint && petsc_is_complex) check_petsc(VecConjugate(v));
  };
  check_petsc(VecSet(x, 0));
  conjugate(b);
  run_ = &run;
  const PetscErrorCode code = adjoint ? KSPSolveTranspose(ksp_, b, x) : KSPSolve(ksp_, b, x);
  run_ = nullptr;
  forget_hypres_error(code);
  // An error within a cycle leaves its levels with vectors that they would then destroy twice.
  if (code != petsc_success && has_type(preconditioner_of(ksp_), PCGAMG)) {
    ksp_.abandon();
    defaults_.clear();
  }
  cycle.users.throw_any_failure();
  check_petsc(code);
  conjugate(b);
  conjugate(x);

  PetscInt iterations = 0;
  KSPConvergedReason reason = KSP_CONVERGED_ITERATING;
  check_petsc(KSPGetIterationNumber(ksp_, &iterations));
  check_petsc(KSPGetConvergedReason(ksp_, &reason));
  // MINRES counts one more than it has run when it reaches its limit.
  cycle.iterations = std::min<std::int64_t>(iterations, cycle.max_iterations);
  if (cycle.ending == Cycle::Ending::by_itself) cycle.ending = ending_for(reason);
  // PETSc would hold that against the next values too.
  if (cycle.ending == Cycle::Ending::failed_preconditioner) defaults_.clear();
}

}  // namespace spgrad::mpi::detail
