// The kernels' arguments that only host code handles.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <spgrad/dtype.hpp>
#include <spgrad/shape.hpp>

#include "src/core/lazy.hpp"
#include "src/core/operands.hpp"

namespace spgrad::detail {

struct View {
  std::byte* data;  // the element at index 0; null on the meta device
  DType dtype;
  Shape shape;
  Shape strides;  // in elements; any sign
};

inline View as_view(const Matrices& m) {
  return {m.data, m.dtype, {m.batch, m.rows, m.cols}, {m.batch_stride, m.row_stride, m.col_stride}};
}

// A CSR pattern in host memory: valid, sorted and without duplicates. Its values are given to a
// kernel as Matrices of one row and nnz columns.
struct CsrView {
  std::int64_t rows, cols, nnz;
  const std::int64_t* offsets;  // rows + 1 of them
  const std::int32_t* columns;
  const Plans* plans;  // see Note [Plans]
};

inline std::int64_t longest_row(const CsrView& pattern) {
  std::int64_t longest = 0;
  for (std::int64_t r = 0; r < pattern.rows; ++r) {
    longest = std::max(longest, pattern.offsets[r + 1] - pattern.offsets[r]);
  }
  return longest;
}

// Whether an array of `extent` elements would be out of proportion to the entries.
constexpr bool is_hypersparse(std::int64_t extent, std::int64_t nnz) {
  return extent > 4 * nnz + 1024;
}

}  // namespace spgrad::detail
