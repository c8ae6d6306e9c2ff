// The coarse matrix Pᴴ A P.
#pragma once

#include <span>
#include <vector>

#include "solvers/preconditioners/multigrid/level_matrix.hpp"

namespace spgrad::detail::multigrid {

// With one vector, no row of P has more entries than this.
constexpr std::int64_t max_scalar_entries = 4;

// P and Pᴴ. Each aggregate has `width` adjacent columns of P, and a row has all of those or none.
struct Interpolation {
  LevelMatrix prolongator, restrictor;
  std::int64_t width;
};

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
