// PETSc's CG with GAMG.
#include <fmt/format.h>
#include <petscksp.h>

#include <array>
#include <memory>
#include <stdexcept>

#include "lone_mpi.hpp"
#include "multigrid_peers.hpp"
#include "support/stopwatch.hpp"

namespace spgrad::bench::peers {
namespace {

struct GamgSettings {
  const char* name;
  const char* options;
};

// With a threshold, or without its aggressive coarsening, the set-up takes far longer.
constexpr std::array<GamgSettings, 2> gamg_settings{{
    {"Chebyshev", ""},
    {"SOR", "-mg_levels_ksp_type richardson -mg_levels_ksp_max_it 1 -mg_levels_pc_type sor"},
}};

void check(PetscErrorCode code) {
  if (code != 0) throw std::runtime_error("PETSc has failed");
}

class PetscSystem {
 public:
  explicit PetscSystem(const MultigridProblem& problem) : problem_(problem) {
    start_lone_mpi();
    if (PetscInitializeCalled == PETSC_FALSE) check(PetscInitializeNoArguments());
    const Pattern& a = problem.pattern;
    check(MatCreate(PETSC_COMM_SELF, &a_));
    check(MatSetSizes(a_, a.rows, a.rows, a.rows, a.rows));
    check(MatSetBlockSize(a_, problem.rigid_motions != nullptr ? 3 : 1));
    check(MatSetType(a_, MATSEQAIJ));
    check(MatSeqAIJSetPreallocationCSR(a_, a.row_offsets, a.col_indices, problem.values));
    check(MatSetOption(a_, MAT_SPD, PETSC_TRUE));
    check(MatSetOption(a_, MAT_SPD_ETERNAL, PETSC_TRUE));
    if (problem.rigid_motions != nullptr) set_rigid_motions();
  }
  PetscSystem(const PetscSystem&) = delete;
  PetscSystem& operator=(const PetscSystem&) = delete;
  ~PetscSystem() { MatDestroy(&a_); }

  MultigridRun run(const GamgSettings& settings, double* solution) const {
    const std::string options = fmt::format(
        "-ksp_type cg -ksp_norm_type unpreconditioned -ksp_rtol {} -ksp_max_it {} -pc_type gamg "
        "-pc_gamg_threshold 0 {}",
        problem_.tolerance, max_peer_iterations, settings.options);
    check(PetscOptionsClear(nullptr));
    check(PetscOptionsInsertString(nullptr, options.c_str()));
    Vec b = nullptr, x = nullptr;
    check(VecCreateSeqWithArray(PETSC_COMM_SELF, 1, problem_.pattern.rows, problem_.b, &b));
    check(VecCreateSeqWithArray(PETSC_COMM_SELF, 1, problem_.pattern.rows, solution, &x));
    KSP cg = nullptr;
    check(KSPCreate(PETSC_COMM_SELF, &cg));
    check(KSPSetOperators(cg, a_, a_));
    check(KSPSetFromOptions(cg));

    const Stopwatch watch;
    check(KSPSetUp(cg));
    const double setup_seconds = watch.seconds();
    check(KSPSolve(cg, b, x));
    const double seconds = watch.seconds();

    PetscInt iterations = 0;
    check(KSPGetIterationNumber(cg, &iterations));
    check(KSPDestroy(&cg));
    check(VecDestroy(&b));
    check(VecDestroy(&x));
    return {iterations, setup_seconds, seconds - setup_seconds};
  }

 private:
  // PETSc wants them orthonormal.
  void set_rigid_motions() {
    std::array<Vec, 6> motions{};
    for (std::size_t k = 0; k < motions.size(); ++k) {
      check(MatCreateVecs(a_, &motions[k], nullptr));
      PetscScalar* elements = nullptr;
      check(VecGetArray(motions[k], &elements));
      for (std::int64_t row = 0; row < problem_.pattern.rows; ++row) {
        elements[row] = problem_.rigid_motions[row * motions.size() + k];
      }
      check(VecRestoreArray(motions[k], &elements));
      for (std::size_t before = 0; before < k; ++before) {
        PetscScalar overlap = 0;
        check(VecDot(motions[k], motions[before], &overlap));
        check(VecAXPY(motions[k], -overlap, motions[before]));
      }
      check(VecNormalize(motions[k], nullptr));
    }
    MatNullSpace space = nullptr;
    check(MatNullSpaceCreate(PETSC_COMM_SELF, PETSC_FALSE, motions.size(), motions.data(), &space));
    check(MatSetNearNullSpace(a_, space));
    check(MatNullSpaceDestroy(&space));
    for (Vec& motion : motions) check(VecDestroy(&motion));
  }

  MultigridProblem problem_;
  Mat a_ = nullptr;
};

}  // namespace

std::vector<MultigridRoute> gamg_routes(const MultigridProblem& problem) {
  const auto system = std::make_shared<PetscSystem>(problem);
  std::vector<MultigridRoute> routes;
  routes.reserve(gamg_settings.size());
  for (const GamgSettings& settings : gamg_settings) {
    routes.push_back({settings.name, [=](double* x) { return system->run(settings, x); }});
  }
  return routes;
}

}  // namespace spgrad::bench::peers
