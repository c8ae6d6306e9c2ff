// The coarse matrix Pᴴ A P.
#pragma once

#include <span>
#include <vector>

#include "solvers/preconditioners/multigrid/interpolation.hpp"

namespace spgrad::detail::multigrid {

// What a product has found out about its patterns, so that one with other values of A needn't.
struct GalerkinPlan {
  Pattern::Ptr pattern;  // of the result
  // For each aggregate, the columns of its rows of Pᴴ A. They lie in each thread's blocks.
  HostVector<std::span<const std::int32_t>> half_columns;
  std::vector<std::vector<Pattern::Coordinates>> blocks;
};

// The first fills in the plan that the second follows.
LevelMatrix galerkin_product(const Interpolation& p, const LevelMatrix& a, GalerkinPlan& plan);
LevelMatrix repeat_galerkin_product(const Interpolation& p, const LevelMatrix& a,
                                    const GalerkinPlan& plan);

}  // namespace spgrad::detail::multigrid
