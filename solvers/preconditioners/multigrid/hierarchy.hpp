// The levels of smoothed aggregation, on the host.
#pragma once

#include <array>

#include "solvers/preconditioners/multigrid/coarsest.hpp"
#include "solvers/preconditioners/multigrid/device_matrix.hpp"
#include "solvers/preconditioners/multigrid/drift.hpp"
#include "solvers/preconditioners/multigrid/finest.hpp"
#include "solvers/preconditioners/multigrid/galerkin.hpp"
#include "solvers/preconditioners/multigrid/relaxation.hpp"
#include "solvers/preconditioners/preconditioner.hpp"

namespace spgrad::detail::multigrid {

// What leads from a level to the next. A refresh shares it with the hierarchy that it came from.
struct Transfer {
  struct OnDevice {
    DeviceMatrix prolongator, restrictor;
  };

  Transfer(Interpolation p, Origin made_for, NearNullSpace below)
      : interpolation(std::move(p)), origin(std::move(made_for)), coarse_space(std::move(below)) {}

  Interpolation interpolation;
  Origin origin;
  NearNullSpace coarse_space;
  GalerkinPlan plan;
  std::array<Lazy<OnDevice>, 2> on_device;  // in single and in double precision
};

struct Level {
  LevelMatrix a;
  Relaxation relaxation;
  std::shared_ptr<const Transfer> transfer{};  // null on the last level
};

struct Hierarchy {
  RowFactors factors;
  bool is_hermitian;
  std::vector<Level> levels{};
  // The level below those. Without it, coarsening has stopped early, and the last one only relaxes.
  std::optional<Tensor> coarsest_inverse{};
  bool suits_single_precision = true;
};

// With an `earlier` one for the same pattern, it keeps the transfers down to the first level whose
// values have drifted, and computes the rest anew.
Hierarchy build_hierarchy(const SquareMatrix& matrix, const PreconditionerSetup& setup,
                          const Hierarchy* earlier);

}  // namespace spgrad::detail::multigrid
