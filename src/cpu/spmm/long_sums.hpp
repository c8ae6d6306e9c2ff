// Sums that are too long for single precision; see Note [Long sums].
#pragma once

#include <algorithm>
#include <array>

#include "src/cpu/simd/sparse_kernels.hpp"

namespace spgrad::detail::cpu {

// y = the entries [begin, end) of one row, times x. `values` begins with them.
template <class T>
void spmm_long_row(T* y, std::int64_t begin, std::int64_t end, const std::int32_t* columns,
                   const T* values, Rows<const T> x, std::int64_t width) {
  constexpr std::int64_t widest_strip = 256;
  std::array<Total<T>, widest_strip> totals;
  for (std::int64_t left = 0; left < width; left += widest_strip) {
    const std::int64_t strip = std::min(widest_strip, width - left);
    T* out = y + left;
    std::fill_n(totals.begin(), strip, Total<T>{});
    for (std::int64_t first = begin; first < end; first += max_short_sum) {
      const std::array piece{first, std::min(first + max_short_sum, end)};
      sparse_kernels<T>().spmm({out, strip}, {0, 1, piece.data(), columns, end - 1},
                               values + (first - begin), {x.data + left, x.stride}, strip, {});
      for (std::int64_t c = 0; c < strip; ++c) totals[c] = totals[c] + convert<Total<T>>(out[c]);
    }
    for (std::int64_t c = 0; c < strip; ++c) out[c] = convert<T>(totals[c]);
  }
}

// SparseKernels::spmm, for a block that has long rows.
template <class T>
void spmm_any_rows(Rows<T> y, const RowBlock& block, const T* values, Rows<const T> x,
                   std::int64_t width, Traffic traffic) {
  const auto kernel = sparse_kernels<T>().spmm;
  const auto values_of = [&](std::int64_t r) {
    return values + (block.offsets[r] - block.offsets[0]);
  };
  std::int64_t done = 0;
  const auto multiply_until = [&](std::int64_t row) {
    if (row > done)
      kernel({y[done], y.stride}, block.part(done, row), values_of(done), x, width, traffic);
    done = row + 1;
  };
  for (std::int64_t r = 0; r < block.count; ++r) {
    if (block.offsets[r + 1] - block.offsets[r] <= max_short_sum) continue;
    multiply_until(r);
    spmm_long_row(y[r], block.offsets[r], block.offsets[r + 1], block.columns, values_of(r), x,
                  width);
  }
  multiply_until(block.count);
}

}  // namespace spgrad::detail::cpu
