// Iterative refinement. With precise residuals each step is the error that was left, as in LAPACK's
// xGERFSX.
#pragma once

#include <vector>

#include "solvers/direct/factors.hpp"

namespace spgrad::detail {

// A backward error that refinement would hardly improve.
inline constexpr double small_backward_error = 256 * epsilon_of(DType::float64);
// The largest error to return, relative to ‖x‖.
inline constexpr double promised_error = 1e-6;

// Of one column.
struct Refinement {
  bool is_active = false;
  std::int64_t steps = 0;
  double error = 0;  // an estimate, relative to ‖x‖
};

// Goes on until no column is active. `oriented` is A, or Aᴴ for the adjoint.
template <class W>
void refine(std::vector<Refinement>& columns, const BlockFactors<W>& factors,
            const SquareMatrix& oriented, const Block<W>& x, const Block<const W>& b, bool adjoint);

}  // namespace spgrad::detail
