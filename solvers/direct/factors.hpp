#pragma once

#include <memory>

#include "solvers/square_matrix.hpp"
#include "src/backend/solver_kernels.hpp"

namespace spgrad::detail {

// Complete or not, of a matrix that isn't empty. Any number of threads may use them.
class Factors : public Interface {
 public:
  // Replaces b by A⁻¹ b, or by A⁻ᴴ b.
  virtual void solve(Column b, bool adjoint) const = 0;
};

template <class W>
Block<W> as_block(Column column) {
  return {elements<W>(column), 1, 1};
}

// Complete ones, which take many right-hand sides at once.
template <class W>
class BlockFactors : public Factors {
 public:
  // x = A⁻¹ b, or A⁻ᴴ b. A single column is contiguous, and only then may x be b.
  virtual void solve(const Block<W>& x, const Block<const W>& b, bool adjoint) const = 0;

  void solve(Column b, bool adjoint) const final { solve(as_block<W>(b), as_block<W>(b), adjoint); }
};

// What to multiply the rows and the columns by, for entries near 1.
struct Scales {
  HostVector<double> rows, cols;
};

}  // namespace spgrad::detail
