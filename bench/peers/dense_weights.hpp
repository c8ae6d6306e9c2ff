// A sparse matrix with its zeros written out, for the dense peer.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

#include "peers.hpp"

namespace spgrad::bench::peers {

// Both are row-major.
enum class Order { out_in, in_out };

// Starts on a cache line, as BLAS likes.
template <class T>
std::shared_ptr<T> aligned_array(std::size_t bytes) {
  static constexpr std::align_val_t line{64};
  return {static_cast<T*>(::operator new(bytes, line)),
          [](T* array) { ::operator delete(array, line); }};
}

template <class T>
std::shared_ptr<T> dense_weights(const Pattern& a, const T* values, Order order) {
  const std::int64_t rows = a.rows;
  const std::int64_t cols = a.cols;
  auto weights = aligned_array<T>(rows * cols * sizeof(T));
  std::fill_n(weights.get(), rows * cols, T{0});
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int32_t entry = a.row_offsets[row]; entry < a.row_offsets[row + 1]; ++entry) {
      const std::int64_t col = a.col_indices[entry];
      weights.get()[order == Order::out_in ? row * cols + col : col * rows + row] = values[entry];
    }
  }
  return weights;
}

}  // namespace spgrad::bench::peers
