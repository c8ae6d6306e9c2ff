// Note [Trapezoid]. A front keeps its lower triangle by columns. Rows come in strips of 8, and a
// column starts at the strip that holds its diagonal, so a kernel needs no masks and no unaligned
// loads. The rows that pad the last strip are zero. What lies above the diagonal is zero in a
// column of a factor, and means nothing in any other.
#pragma once

#include <cstdint>

namespace spgrad::detail {

inline constexpr std::int64_t strip_rows = 8;

constexpr std::int64_t strip_start(std::int64_t row) { return row & -strip_rows; }
constexpr std::int64_t whole_strips(std::int64_t rows) {
  return strip_start(rows + strip_rows - 1);
}

// The elements in the first `columns` columns of a trapezoid.
constexpr std::int64_t trapezoid_size(std::int64_t height, std::int64_t columns) {
  const std::int64_t start = strip_start(columns);
  return columns * height - start * (start - strip_rows) / 2 - (columns - start) * start;
}

// A factor of a dense product. `step` leads from one term of a sum to the next. `stride` leads to
// the next strip of rows in the left factor, and to the next column in the right one.
template <class W>
struct Multiplicand {
  const W* data;
  std::int64_t stride, step;
  // Where the terms are columns of a trapezoid: the first one, and the mask of strip_start.
  std::int64_t column = 0, taper = 0;

  std::int64_t step_after(std::int64_t term) const { return step - ((column + term + 1) & taper); }
};

template <class W>
struct Trapezoid {
  W* data;
  std::int64_t height;       // whole strips
  std::int64_t skipped = 0;  // the elements of earlier columns, if those are kept elsewhere

  // Of the column's row 0, which may not be stored.
  std::int64_t offset(std::int64_t col) const {
    return trapezoid_size(height, col) - strip_start(col) - skipped;
  }
  W& operator()(std::int64_t row, std::int64_t col) const { return data[offset(col) + row]; }
  // From this column to the next, within one strip of columns.
  std::int64_t stride(std::int64_t col) const { return height - strip_start(col); }

  // The part from this element on, as the left factor of a product.
  Multiplicand<W> from(std::int64_t row, std::int64_t col) const {
    return {&(*this)(row, col), strip_rows, height, col, -strip_rows};
  }
  // Its transpose, as the right factor.
  Multiplicand<W> transposed_from(std::int64_t row, std::int64_t col) const {
    return {&(*this)(row, col), 1, height, col, -strip_rows};
  }
};

}  // namespace spgrad::detail
