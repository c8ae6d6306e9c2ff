#pragma once

#include <spgrad/solvers.hpp>

#include "solvers/roots/jacobian.hpp"

namespace spgrad::detail {

// The linear system of a Newton step. A Jacobian with a conjugate part is linear only over the
// reals, so it is solved for each unknown's real and imaginary part.
class NewtonSystem {
 public:
  NewtonSystem(const Jacobian& jacobian, const SolveOptions& options);

  // The step that takes `residual` to zero, differentiable in that.
  Tensor step(const Tensor& residual) const;

 private:
  bool is_split_;
  Factorization factors_;
};

}  // namespace spgrad::detail
