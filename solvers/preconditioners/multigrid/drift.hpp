// Tells whether a level's new values still suit the interpolation that was made for older ones.
#pragma once

#include "solvers/preconditioners/multigrid/level_matrix.hpp"

namespace spgrad::detail::multigrid {

// What a level's interpolation was made for.
struct Origin {
  Tensor values;    // of the level's matrix
  Tensor diagonal;  // [n, 1]
  Tensor vectors;   // [n, k], near-null
};

// `a` has the origin's pattern. Each row is compared as shares of its diagonal, so a factor that
// varies slowly over the mesh is no drift.
bool has_drifted(const LevelMatrix& a, const Tensor& diagonal, const Origin& origin, bool is_finest,
                 bool is_hermitian);

}  // namespace spgrad::detail::multigrid
