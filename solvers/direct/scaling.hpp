// Pivots are chosen by size, which means little until the rows are on one scale. These scales are
// powers of two, so they round nothing. A row or column of zeros is a SolveError.
#pragma once

#include "solvers/direct/factors.hpp"

namespace spgrad::detail {

// Each diagonal element's magnitude over the largest in its row.
HostVector<double> diagonal_shares(const SquareMatrix& matrix);

// A diagonal element with less than this share of its row is likely to fail as a pivot.
inline constexpr double weak_share = 1e-3;

struct SymmetricScales {
  HostVector<double> scales;
  std::int64_t weak_rows = 0;  // even on these scales
};

// For both the rows and the columns of a Hermitian matrix, given those shares.
SymmetricScales symmetric_scales(const SquareMatrix& matrix, ConstColumn shares);

// Rows to a sum near 1, and then columns to a largest entry near 1. The rows are measured as if the
// columns had been scaled by `first_cols`, if there are any.
Scales equilibrating_scales(const SquareMatrix& matrix, ConstColumn first_cols);

}  // namespace spgrad::detail
