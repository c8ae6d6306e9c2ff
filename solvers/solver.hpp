#pragma once

#include <algorithm>
#include <memory>
#include <spgrad/solvers.hpp>

#include "solvers/square_matrix.hpp"

namespace spgrad::detail {

// Which system is solved, and for whom.
struct Task {
  bool adjoint = false;   // with Aᴴ in place of A
  bool backward = false;  // for a gradient
  bool is_half = false;  // with an M for which M Mᴴ = A⁻¹, in place of A⁻¹; only for Cholesky

  const char* name() const { return backward ? "the adjoint solve" : "the solve"; }
};

// Neighbouring columns of two row-major matrices, in the solver's wide dtype. A single column is
// contiguous, and which columns come together doesn't depend on the threads.
struct RightHandSides {
  double* x;
  const double* b;             // finite
  std::int64_t stride, width;  // in elements
  bool has_guess;              // in x; it may be ignored
  bool wants_residual;         // in the SolveStats
};

inline SolveStats worse(const SolveStats& a, const SolveStats& b) {
  return {std::max(a.iterations, b.iterations), std::max(a.residual, b.residual)};
}

// One matrix, prepared for one method. It knows nothing of batches or gradients.
class Solver : public Interface {
 public:
  explicit Solver(SquareMatrix matrix) : matrix_(std::move(matrix)) {}

  // Leaves x finite, and rounded to the caller's precision.
  virtual SolveStats solve(const RightHandSides& sides, Task task) const = 0;

  const SquareMatrix& matrix() const { return matrix_; }

 protected:
  [[noreturn]] void refuse_overflow(Task task) const;

 private:
  SquareMatrix matrix_;
};

// One that takes a column at a time.
class ColumnSolver : public Solver {
 public:
  // `is_parallel` lets columns run side by side.
  ColumnSolver(SquareMatrix matrix, bool is_parallel)
      : Solver(std::move(matrix)), is_parallel_(is_parallel) {}

  SolveStats solve(const RightHandSides& sides, Task task) const final;

 private:
  // x comes in as a guess, and b is not zero.
  virtual SolveStats solve_column(Column x, ConstColumn b, Task task) const = 0;

  bool is_parallel_;
};

// For cg, bicgstab and gmres.
std::unique_ptr<const Solver> iterative_solver(const SquareMatrix& matrix,
                                               const SolveOptions& options, const Solver* earlier);

}  // namespace spgrad::detail
