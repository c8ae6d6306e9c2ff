#pragma once

#include "solvers/direct/direct.hpp"
#include "solvers/null_space.hpp"

namespace spgrad::detail {

// The factors of a singular matrix, with a spring added to as many unknowns as its null space has
// dimensions. That makes it regular and keeps it sparse and definite, and where b has a solution,
// the springs carry no load. They serve blocks in double precision on the host.
class PinnedFactors final : public PreparedPreconditioner {
 public:
  PinnedFactors(const SquareMatrix& matrix, const NullSpace& null_space, Method method);

  ApproximateInverse inverse(bool adjoint, DType dtype) const override;
  bool is_cholesky() const { return solver_.is_cholesky(); }

 private:
  DirectSolver solver_;
};

}  // namespace spgrad::detail
