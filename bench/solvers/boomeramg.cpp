// hypre's own CG with BoomerAMG.
#include <HYPRE.h>
#include <HYPRE_parcsr_ls.h>

#include <array>
#include <memory>
#include <numeric>

#include "lone_mpi.hpp"
#include "multigrid_peers.hpp"
#include "support/stopwatch.hpp"

namespace spgrad::bench::peers {
namespace {

// The numbers are hypre's.
enum Coarsening { ruge_stueben = 1, hmis = 10 };
enum Interpolation { classical = 0, multipass = 4, two_stage = 7, extended = 6, extended_mm = 18 };

struct BoomerSettings {
  const char* name;
  Coarsening coarsening;
  Interpolation interpolation;
  int aggressive_levels;
  Interpolation aggressive_interpolation;
  double threshold;
};

// The winners among a dozen that were tried on the generated problems.
constexpr std::array<BoomerSettings, 5> boomer_settings{{
    {"HMIS", hmis, extended, 0, multipass, 0.25},
    {"classical", ruge_stueben, classical, 0, multipass, 0.25},
    {"aggressive", hmis, extended, 1, multipass, 0.25},
    {"aggressive, 0.5", hmis, extended, 1, multipass, 0.5},
    {"aggressive, two-stage", hmis, extended_mm, 1, two_stage, 0.25},
}};

class HypreSystem {
 public:
  explicit HypreSystem(const MultigridProblem& problem)
      : problem_(problem), rows_(problem.pattern.rows) {
    start_lone_mpi();
    HYPRE_Init();
    const Pattern& a = problem.pattern;
    std::iota(rows_.begin(), rows_.end(), 0);
    std::vector<HYPRE_Int> lengths(a.rows);
    for (const int row : rows_) lengths[row] = a.row_offsets[row + 1] - a.row_offsets[row];
    HYPRE_IJMatrixCreate(MPI_COMM_SELF, 0, a.rows - 1, 0, a.rows - 1, &a_);
    HYPRE_IJMatrixSetObjectType(a_, HYPRE_PARCSR);
    HYPRE_IJMatrixSetRowSizes(a_, lengths.data());
    HYPRE_IJMatrixInitialize(a_);
    HYPRE_IJMatrixSetValues(a_, a.rows, lengths.data(), rows_.data(), a.col_indices,
                            problem.values);
    HYPRE_IJMatrixAssemble(a_);
    for (HYPRE_IJVector* vector : {&b_, &x_}) {
      HYPRE_IJVectorCreate(MPI_COMM_SELF, 0, a.rows - 1, vector);
      HYPRE_IJVectorSetObjectType(*vector, HYPRE_PARCSR);
      HYPRE_IJVectorInitialize(*vector);
      HYPRE_IJVectorSetValues(*vector, a.rows, rows_.data(), problem.b);
      HYPRE_IJVectorAssemble(*vector);
    }
  }
  HypreSystem(const HypreSystem&) = delete;
  HypreSystem& operator=(const HypreSystem&) = delete;
  ~HypreSystem() {
    HYPRE_IJMatrixDestroy(a_);
    HYPRE_IJVectorDestroy(b_);
    HYPRE_IJVectorDestroy(x_);
  }

  MultigridRun run(const BoomerSettings& settings, double* solution) const {
    void *matrix = nullptr, *right = nullptr, *unknowns = nullptr;
    HYPRE_IJMatrixGetObject(a_, &matrix);
    HYPRE_IJVectorGetObject(b_, &right);
    HYPRE_IJVectorGetObject(x_, &unknowns);
    auto* a = static_cast<HYPRE_ParCSRMatrix>(matrix);
    auto* b = static_cast<HYPRE_ParVector>(right);
    auto* x = static_cast<HYPRE_ParVector>(unknowns);
    HYPRE_ParVectorSetConstantValues(x, 0);

    HYPRE_Solver amg = make_preconditioner(settings);
    HYPRE_Solver cg = nullptr;
    HYPRE_ParCSRPCGCreate(MPI_COMM_SELF, &cg);
    HYPRE_ParCSRPCGSetTol(cg, problem_.tolerance);
    HYPRE_ParCSRPCGSetTwoNorm(cg, 1);
    HYPRE_ParCSRPCGSetMaxIter(cg, max_peer_iterations);
    HYPRE_ParCSRPCGSetPrecond(cg, HYPRE_BoomerAMGSolve, HYPRE_BoomerAMGSetup, amg);
    const Stopwatch watch;
    HYPRE_ParCSRPCGSetup(cg, a, b, x);
    const double setup_seconds = watch.seconds();
    HYPRE_ParCSRPCGSolve(cg, a, b, x);
    const double seconds = watch.seconds();

    HYPRE_Int iterations = 0;
    HYPRE_ParCSRPCGGetNumIterations(cg, &iterations);
    HYPRE_ClearAllErrors();  // the caller checks the solution
    HYPRE_IJVectorGetValues(x_, problem_.pattern.rows, rows_.data(), solution);
    HYPRE_ParCSRPCGDestroy(cg);
    HYPRE_BoomerAMGDestroy(amg);
    return {iterations, setup_seconds, seconds - setup_seconds};
  }

 private:
  HYPRE_Solver make_preconditioner(const BoomerSettings& settings) const {
    constexpr int forward_gauss_seidel = 3, backward_gauss_seidel = 4, down = 1, up = 2;
    constexpr int max_row_entries = 4;  // of the interpolation
    HYPRE_Solver amg = nullptr;
    HYPRE_BoomerAMGCreate(&amg);
    HYPRE_BoomerAMGSetMaxIter(amg, 1);
    HYPRE_BoomerAMGSetTol(amg, 0);
    HYPRE_BoomerAMGSetKeepTranspose(amg, 1);
    HYPRE_BoomerAMGSetCycleRelaxType(amg, forward_gauss_seidel, down);
    HYPRE_BoomerAMGSetCycleRelaxType(amg, backward_gauss_seidel, up);
    HYPRE_BoomerAMGSetCoarsenType(amg, settings.coarsening);
    HYPRE_BoomerAMGSetInterpType(amg, settings.interpolation);
    HYPRE_BoomerAMGSetPMaxElmts(amg, max_row_entries);
    HYPRE_BoomerAMGSetAggNumLevels(amg, settings.aggressive_levels);
    HYPRE_BoomerAMGSetAggInterpType(amg, settings.aggressive_interpolation);
    HYPRE_BoomerAMGSetAggPMaxElmts(amg, max_row_entries);
    HYPRE_BoomerAMGSetStrongThreshold(amg, settings.threshold);
    if (problem_.rigid_motions != nullptr) HYPRE_BoomerAMGSetNumFunctions(amg, 3);
    return amg;
  }

  MultigridProblem problem_;
  std::vector<HYPRE_BigInt> rows_;
  HYPRE_IJMatrix a_ = nullptr;
  HYPRE_IJVector b_ = nullptr, x_ = nullptr;
};

}  // namespace

std::vector<MultigridRoute> boomeramg_routes(const MultigridProblem& problem) {
  const auto system = std::make_shared<HypreSystem>(problem);
  std::vector<MultigridRoute> routes;
  routes.reserve(boomer_settings.size());
  for (const BoomerSettings& settings : boomer_settings) {
    routes.push_back({settings.name, [=](double* x) { return system->run(settings, x); }});
  }
  return routes;
}

}  // namespace spgrad::bench::peers
