#pragma once

#include <optional>

#include "solvers/direct/factors.hpp"

namespace spgrad::detail {

// An order of the rows that puts the largest product on the diagonal (Duff and Koster, 2001).
struct Matching {
  HostVector<std::int32_t> row_sources;  // the row that goes with each column
  // Powers of two that bring those entries near 1, and leave none much larger. None if they would
  // leave the range of a double.
  std::optional<Scales> scales;
};

// None if every order leaves a zero on the diagonal. The matrix has no row of zeros.
std::optional<Matching> match_rows(const SquareMatrix& matrix);

}  // namespace spgrad::detail
