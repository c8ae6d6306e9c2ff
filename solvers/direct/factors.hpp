#pragma once

#include <memory>

#include "solvers/square_matrix.hpp"

namespace spgrad::detail {

// Complete or not, of a matrix that isn't empty. Any number of threads may use them.
class Factors : public Interface {
 public:
  // Replaces b by A⁻¹ b, or by A⁻ᴴ b.
  virtual void solve(Column b, bool adjoint) const = 0;
};

// What to multiply the rows and the columns by, for entries near 1.
struct Scales {
  HostVector<double> rows, cols;
};

}  // namespace spgrad::detail
