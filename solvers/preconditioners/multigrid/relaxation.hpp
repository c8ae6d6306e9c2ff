// A level's smoother: a few steps of Jacobi's method, each with its own weight. That needs only
// products, so it runs on any device, and its bits don't depend on the threads.
#pragma once

#include <vector>

#include "solvers/preconditioners/multigrid/level_matrix.hpp"

namespace spgrad::detail::multigrid {

struct Relaxation {
  // [n, 1]. It is 0 for an unknown that takes no part, as its diagonal is mere rounding error.
  // Elsewhere D may be larger than A's diagonal.
  Tensor inverse_diagonal;
  double radius;                // about the largest of D⁻¹ A's eigenvalues
  std::vector<double> weights;  // a step is x += weight D⁻¹ (b − A x)
};

struct RelaxationSetup {
  bool is_hermitian;
  // The rows' sums are a quicker guide to the spectrum than an estimate is. On the coarse levels of
  // a scalar problem they are as good.
  bool trusts_row_sums;
  bool is_cheap;  // so small beside the finest level that more steps cost next to nothing
  // A diagonal entry is rounding error if its real part is at most `noise` times its mass; see
  // Note [Masses].
  ConstColumn masses;
  double noise;
  std::optional<double> earlier_radius;  // for other values
};

Relaxation prepare_relaxation(const LevelMatrix& a, const Tensor& diagonal,
                              const RelaxationSetup& setup);

// Gives the finest level of a Hermitian matrix a third step, where that is safe.
void lengthen(Relaxation& relaxation);

// With 0 where none is stored.
Tensor diagonal_of(const LevelMatrix& a);

}  // namespace spgrad::detail::multigrid
