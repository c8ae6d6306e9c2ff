// A KSP, with our rules for when its iteration ends. All of it is collective.
#pragma once

#include <petscksp.h>

#include <cstdint>

#include "distributed/solve/isolated_matrix.hpp"
#include "distributed/solve/recipe.hpp"
#include "distributed/solve/users_functions.hpp"

namespace spgrad::mpi::detail {

// One run of the method, from zero.
struct Cycle {
  enum class Ending {
    by_itself,  // it has converged, by its own count, or broken down
    out_of_iterations,
    stagnated,
    // From here on, the other columns needn't be tried.
    stopped,  // by the monitor
    indefinite_matrix,
    indefinite_preconditioner,
    failed_preconditioner
  };

  UsersFunctions& users;
  double reduction = 1;  // of the residual, to aim at
  std::int64_t max_iterations = 1;
  SolveStats before{};  // the solve's figures so far, from which the monitor's go on
  std::optional<std::int64_t> patience{};  // see Recipe's

  std::int64_t iterations = 0;
  Ending ending = Ending::by_itself;
};

class PetscSolver {
 public:
  // The preconditioner is built from `p`. What doesn't depend on the values is kept from last time.
  // False if that breaks down, or shows that a matrix that must be definite isn't.
  bool set_up(Communicator& communicator, const Recipe& recipe, Mat a, Mat p, const Traits& traits);

  // With A, or with Aᴴ by KSPSolveTranspose.
  void run(Vec x, Vec b, bool adjoint, Cycle& cycle);

 private:
  struct Run;

  void configure(Communicator& communicator, const Recipe& recipe);
  unsigned try_set_up(const Recipe& recipe, const Traits& traits);

  IsolatedMatrix isolated_;
  PetscHandle<KSP, KSPDestroy> ksp_;
  OptionList defaults_;
  int workspace_ = 20;
  Run* run_ = nullptr;  // PETSc's callbacks have this member's address
};

}  // namespace spgrad::mpi::detail
