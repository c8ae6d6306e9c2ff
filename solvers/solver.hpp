#pragma once

#include <memory>
#include <spgrad/solvers.hpp>

#include "solvers/square_matrix.hpp"

namespace spgrad::detail {

// Which system is solved, and for whom.
struct Task {
  bool adjoint = false;   // with Aᴴ in place of A
  bool backward = false;  // for a gradient

  const char* name() const { return backward ? "the adjoint solve" : "the solve"; }
};

struct RightHandSide {
  ConstColumn b;  // finite and not zero
  Column x;       // comes in as a guess, which may be ignored
  SolveStats stats{};
};

// One matrix, prepared for one method. It knows nothing of batches or gradients.
class Solver : public Interface {
 public:
  explicit Solver(SquareMatrix matrix) : matrix_(std::move(matrix)) {}

  // The threads decide which columns share a block, so no column's bits may depend on the others.
  virtual void solve(std::span<RightHandSide> block, Task task) const = 0;

  const SquareMatrix& matrix() const { return matrix_; }

 private:
  SquareMatrix matrix_;
};

// For cg, bicgstab and gmres.
std::unique_ptr<const Solver> iterative_solver(const SquareMatrix& matrix,
                                               const SolveOptions& options);

}  // namespace spgrad::detail
