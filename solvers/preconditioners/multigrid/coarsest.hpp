// The last level is small enough to invert as a dense matrix, which any device can then apply.
#pragma once

#include "solvers/preconditioners/multigrid/level_matrix.hpp"

namespace spgrad::detail::multigrid {

struct CoarsestInverse {
  Tensor matrix;  // [n, n]
  // The least energy over mass of the directions that it inverts; see Note [Masses].
  double least_quotient;
};

// A direction whose quotient is at most `noise` is in the null space, and gets a harmless pivot. If
// `is_definite`, the matrix must be Hermitian, and the result is positive definite whatever it is.
CoarsestInverse invert_coarsest(const LevelMatrix& a, ConstColumn masses, double noise,
                                bool is_definite);

}  // namespace spgrad::detail::multigrid
