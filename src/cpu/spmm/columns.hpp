#pragma once

#include <algorithm>
#include <cstdint>

#include "src/core/operands.hpp"
#include "src/cpu/simd/micro_kernels.hpp"

namespace spgrad::detail::cpu {

// A dense operand seen as groups of columns. Each group is multiplied by one set of values, and
// its columns come from one or more items.
template <class T>
struct Columns {
  Columns(const Matrices& m, bool folded)
      : first{reinterpret_cast<T*>(m.data), m.row_stride, m.cols == 1 ? 1 : m.col_stride},
        count(folded ? m.batch * m.cols : m.cols),
        item_width(m.cols),
        item_stride(m.batch_stride) {
    if (!folded) return;
    if (m.cols == 1) first.col_stride = m.batch_stride;
    if (m.batch_stride == m.cols * first.col_stride) item_width = count;  // evenly spaced
  }

  bool has_contiguous_rows() const { return item_width == count && first.col_stride == 1; }

  bool has_contiguous_items() const {
    return item_width < count && first.col_stride == 1 && first.row_stride == item_width;
  }

  Rows<T> rows_at(std::int64_t group, std::int64_t row, std::int64_t col) const {
    return {&first(row, col) + group * item_stride, first.row_stride};
  }

  // Calls body(piece, its first column in the panel, its width) for each item of a panel.
  template <class Body>
  void for_each_piece(std::int64_t group, std::int64_t row, std::int64_t col, std::int64_t width,
                      const Body& body) const {
    Strided2d<T> item = first.from(row, 0);
    std::int64_t index = group + col / item_width;
    col %= item_width;
    for (std::int64_t done = 0; done < width; col = 0, ++index) {
      const std::int64_t piece = std::min(item_width - col, width - done);
      body(Strided2d<T>{&item(0, col) + index * item_stride, item.row_stride, item.col_stride},
           done, piece);
      done += piece;
    }
  }

  // The items from column `col` on, each as one column of all its elements from `row` on.
  Strided2d<T> flat_items(std::int64_t row, std::int64_t col) const {
    return {&first(row, 0) + col / item_width * item_stride, 1, item_stride};
  }

  Strided2d<T> first;
  std::int64_t count, item_width, item_stride;
};

}  // namespace spgrad::detail::cpu
