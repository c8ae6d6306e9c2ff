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

// Why an iterative method has not converged. It goes on with the other columns, so that the caller
// gets a best iterate for each.
struct Failure {
  std::optional<std::string> message;  // of the error, for the first column
  bool ends_all = false;               // so the other columns are only measured

  void note(const std::string& why);
};

// Neighbouring columns of two row-major matrices, in the solver's wide dtype. A single column is
// contiguous, and which columns come together doesn't depend on the threads.
struct RightHandSides {
  double* x = nullptr;
  const double* b = nullptr;           // finite
  std::int64_t stride = 0, width = 0;  // in elements
  bool has_guess = false;              // in x; it may be ignored
  bool wants_residual = false;         // in the SolveStats
  Failure* failure = nullptr;          // for an iterative method
};

// Those columns, each contiguous.
class Columns {
 public:
  Columns(const RightHandSides& sides, std::int64_t rows, DType dtype);

  Column x(std::int64_t j) { return {is_in_place() ? sides_.x : &x_[j * length_], size()}; }
  ConstColumn b(std::int64_t j) const {
    return {is_in_place() ? sides_.b : &b_[j * length_], size()};
  }
  void write_back() const;

 private:
  bool is_in_place() const { return sides_.stride == 1; }
  std::size_t size() const { return static_cast<std::size_t>(length_); }
  template <class Body>
  void for_each_part(const Body& body) const;

  RightHandSides sides_;
  std::int64_t parts_, length_;
  HostVector<double> x_, b_;
};

[[noreturn]] void refuse_overflow(Task task, const std::string& matrix, DType dtype);

inline SolveStats worse(const SolveStats& a, const SolveStats& b) {
  return {std::max(a.iterations, b.iterations), std::max(a.residual, b.residual)};
}

// One matrix, prepared for one method. It knows nothing of batches or gradients.
class Solver : public Interface {
 public:
  explicit Solver(SquareMatrix matrix) : matrix_(std::move(matrix)) {}

  // Leaves x finite, and rounded to the caller's precision.
  virtual SolveStats solve(const RightHandSides& sides, Task task) const = 0;

  virtual bool is_cholesky() const { return false; }

  const SquareMatrix& matrix() const { return matrix_; }

 protected:
  [[noreturn]] void refuse_overflow(Task task) const {
    detail::refuse_overflow(task, matrix_.name, matrix_.dtype());
  }

 private:
  SquareMatrix matrix_;
};

}  // namespace spgrad::detail
