// What kernels are given: plain descriptions of memory that they don't own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <spgrad/dtype.hpp>
#include <spgrad/shape.hpp>

#include "src/lazy.hpp"

namespace spgrad::detail {

constexpr std::size_t max_rank = 16;

struct View {
  std::byte* data;  // the element at index 0; null on the meta device
  DType dtype;
  Shape shape;
  Shape strides;  // in elements; any sign
};

// `data` moved by a number of elements. Null stays null.
inline std::byte* advance(std::byte* data, DType dtype, std::int64_t elements) {
  if (data == nullptr) return nullptr;
  return data + elements * static_cast<std::int64_t>(element_size(dtype));
}

// A contiguous [outer, length, inner] array, for kernels that work along one dimension.
struct Lines {
  std::byte* data;
  DType dtype;
  std::int64_t outer, length, inner;
};

// A batch of dense matrices. Strides count elements and may be anything; that of an extent of 1
// means nothing. An operand that the whole batch shares has a batch stride of 0.
struct Matrices {
  std::byte* data;
  DType dtype;
  std::int64_t batch, rows, cols;
  std::int64_t batch_stride, row_stride, col_stride;

  Matrices transposed() const {
    return {data, dtype, batch, cols, rows, batch_stride, col_stride, row_stride};
  }
  View view() const {
    return {data, dtype, {batch, rows, cols}, {batch_stride, row_stride, col_stride}};
  }
  template <class T>
  T& at(std::int64_t item, std::int64_t row, std::int64_t col) const {
    return reinterpret_cast<T*>(data)[item * batch_stride + row * row_stride + col * col_stride];
  }
};

// A CSR pattern in host memory: valid, sorted and without duplicates. Its values are given to a
// kernel as Matrices of one row and nnz columns.
struct CsrView {
  std::int64_t rows, cols, nnz;
  const std::int64_t* offsets;  // rows + 1 of them
  const std::int32_t* columns;
  const Plans* plans;  // see Note [Plans]
};

}  // namespace spgrad::detail
