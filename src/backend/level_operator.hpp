#pragma once

#include "src/backend/operators.hpp"

namespace spgrad::detail {

// One matrix of a multigrid cycle, with the steps that the cycle takes on it. This class makes them
// from a back end's kernels; Backend::level_operator may return a faster one that takes only k = 1.
//
// Operands are contiguous blocks [rows, k] or [cols, k], and `out` overlaps none of the others. Any
// number of threads may apply one.
class LevelOperator : public Interface {
 public:
  explicit LevelOperator(MatrixView a) : a_(std::move(a)) {}

  // out = A x.
  virtual void multiply(const View& out, const View& x) const;
  // out = y + A x.
  virtual void multiply_add(const View& out, const View& y, const View& x) const;
  // out = b − A x.
  virtual void residual(const View& out, const View& b, const View& x) const;
  // out = x + d (b − A x), for a diagonal d [rows, 1].
  virtual void relax(const View& out, const View& d, const View& b, const View& x) const;

  // If not, the caller may free the matrix.
  virtual bool borrows_matrix() const { return true; }

 private:
  MatrixView a_;
};

}  // namespace spgrad::detail
