// What kernels are given: plain descriptions of memory that they don't own. C++17, for nvcc.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "src/core/numeric.hpp"

namespace spgrad::detail {

constexpr std::size_t max_rank = 16;

// `data` moved by a number of elements. Null stays null.
inline std::byte* advance(std::byte* data, DType dtype, std::int64_t elements) {
  if (data == nullptr) return nullptr;
  return data + elements * static_cast<std::int64_t>(element_size(dtype));
}

// A batch of dense matrices. Strides count elements and may be anything; that of an extent of 1
// means nothing. An operand that the whole batch shares has a batch stride of 0.
struct Matrices {
  std::byte* data;
  DType dtype;
  std::int64_t batch, rows, cols;
  std::int64_t batch_stride, row_stride, col_stride;

  template <class T>
  SPGRAD_HOST_DEVICE T& at(std::int64_t item, std::int64_t row, std::int64_t col) const {
    return reinterpret_cast<T*>(data)[item * batch_stride + row * row_stride + col * col_stride];
  }

  Matrices transposed() const {
    return {data, dtype, batch, cols, rows, batch_stride, col_stride, row_stride};
  }
  Matrices items(std::int64_t first, std::int64_t count) const {
    std::byte* start = advance(data, dtype, first * batch_stride);
    return {start, dtype, count, rows, cols, batch_stride, row_stride, col_stride};
  }
  Matrices columns(std::int64_t first, std::int64_t count) const {
    std::byte* start = advance(data, dtype, first * col_stride);
    return {start, dtype, batch, rows, count, batch_stride, row_stride, col_stride};
  }

  // The one test of strides, for every back end.
  bool has_strides(std::int64_t of_batch, std::int64_t of_row, std::int64_t of_col) const {
    return (batch == 1 || batch_stride == of_batch) && (rows == 1 || row_stride == of_row) &&
           (cols == 1 || col_stride == of_col);
  }
  bool has_contiguous_rows() const { return has_strides(batch_stride, row_stride, 1); }
  bool is_shared() const { return has_strides(0, row_stride, col_stride); }
};

// A contiguous [outer, length, inner] array, for kernels that work along one dimension.
struct Lines {
  std::byte* data;
  DType dtype;
  std::int64_t outer, length, inner;

  template <class T>
  SPGRAD_HOST_DEVICE T& at(std::int64_t o, std::int64_t j, std::int64_t i) const {
    return reinterpret_cast<T*>(data)[(o * length + j) * inner + i];
  }

  Matrices as_matrices() const {
    return {data, dtype, outer, length, inner, length * inner, inner, 1};
  }
};

// The output of a maximum or minimum: its values, and the int64 entry that gave each, or -1.
struct Extremes {
  Matrices values, entries;
  bool minimum;
};

// The output of topk, best first: its values, and the int64 place of each in its line. NaN beats
// every number, and of equal elements the first wins.
struct Ranking {
  Lines values, places;
  bool smallest;
};

// The output of a layer normalisation, and its constants. Any pointer may be null.
struct LayerNorm {
  Lines values;
  std::byte* inverse_deviations;  // one for each line, and of no half type
  const std::byte* weight;        // as long as a line, and of its dtype
  const std::byte* bias;
  double eps;
};

// The patterns of c = a @ b, and which way the terms are added up.
template <class Csr>
struct SparseProduct {
  Csr a, b, c;
  bool adjoint;
};

// A loop over up to three operands of one shape, with as few dimensions as their strides allow,
// outermost first. They are in the first operand's memory order.
struct Loop {
  using Offsets = std::array<std::int64_t, 3>;
  struct Dim {
    std::int64_t extent;
    Offsets strides;
  };

  // Adds a dimension, in any order.
  void add(const Dim& dim);
  // Merges what was added, and pads the front with extents of 1 up to `min_rank`.
  void simplify(std::size_t min_rank);

  // Where each operand is at step `index` of the loop over the first `count` dimensions.
  SPGRAD_HOST_DEVICE Offsets offsets(std::int64_t index, std::size_t count) const {
    Offsets result{};
    for (std::size_t d = count; d-- > 0;) {
      const std::int64_t rest = d == 0 ? 0 : index / dims[d].extent;
      const std::int64_t position = index - rest * dims[d].extent;
      for (std::size_t i = 0; i < 3; ++i) result[i] += position * dims[d].strides[i];
      index = rest;
    }
    return result;
  }

  std::array<Dim, max_rank> dims;
  std::size_t rank = 0;
  std::int64_t steps = 1;
};

}  // namespace spgrad::detail
