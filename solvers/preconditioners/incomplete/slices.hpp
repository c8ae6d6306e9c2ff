// Note [Slices]. A sweep through a factor's columns in their own order waits at each for the one
// before, and mispredicts where each ends. So the columns are renumbered by level, within which
// none depends on another (Anderson and Saad, 1989), and those of like length are interleaved.
#pragma once

#include "solvers/preconditioners/incomplete/crout.hpp"

namespace spgrad::detail {

inline constexpr int slice_width = 4;

// Consecutive columns: `slice_width` of them, or one that is left over from its level.
struct ColumnSlice {
  std::int32_t width;
  std::int32_t length;  // a shorter column is padded with zeros in its own row
};

template <class W>
struct SlicedTriangle {
  HostVector<ColumnSlice> slices;
  // Slice by slice: the first entry of each column, then the second, and so on.
  HostVector<std::int32_t> rows;
  HostVector<W> values;
};

template <class W>
struct SlicedFactors {
  HostVector<std::int32_t> order;  // each column's former number
  std::vector<SlicedTriangle<W>> sides;
};

template <class W>
SlicedFactors<W> slice_factors(const std::vector<StrictTriangle<W>>& sides);

}  // namespace spgrad::detail
