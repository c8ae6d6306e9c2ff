// Plain sparse loops, for the types and processors that have no vector kernels.
#pragma once

#include <algorithm>

#include "src/cpu/simd/sparse_kernels.hpp"

namespace spgrad::detail::cpu::portable {

template <class T>
void spmm(Rows<T> y, const RowBlock& block, const T* values, Rows<const T> x, std::int64_t width,
          Traffic /*traffic*/) {
  for (std::int64_t r = 0; r < block.count; ++r) {
    T* out = y[r];
    if (width == 1) {  // so that the sum stays in a register
      T total{};
      for (std::int64_t e = block.offsets[r]; e < block.offsets[r + 1]; ++e) {
        total = total + *values++ * *x[block.columns[e]];
      }
      *out = total;
      continue;
    }
    std::fill_n(out, width, T{});
    for (std::int64_t e = block.offsets[r]; e < block.offsets[r + 1]; ++e) {
      const T value = *values++;
      const T* in = x[block.columns[e]];
      for (std::int64_t c = 0; c < width; ++c) out[c] = out[c] + value * in[c];
    }
  }
}

template <class T>
void sddmm(T* out, const SampledEntries& entries, Rows<const T> u, Rows<const T> v,
           std::int64_t depth) {
  for (std::int64_t e = 0; e < entries.count; ++e) {
    const T* left = u[entries.rows[e]];
    const T* right = v[entries.columns[e]];
    T total{};
    for (std::int64_t k = 0; k < depth; ++k) total = total + left[k] * right[k];
    out[e] = total;
  }
}

template <class T>
void finish(Rows<T> y, std::int64_t rows, std::int64_t width, const Epilogue& how,
            std::int64_t first_row) {
  const auto* biases = reinterpret_cast<const T*>(how.bias);
  // Rows that follow each other make one long loop.
  const bool is_dense = y.stride == width;
  if (biases != nullptr && is_dense && width == 1) {
    for (std::int64_t r = 0; r < rows; ++r) y.data[r] = y.data[r] + biases[first_row + r];
  } else if (biases != nullptr) {
    for (std::int64_t r = 0; r < rows; ++r) {
      const T bias = biases[first_row + r];
      for (std::int64_t c = 0; c < width; ++c) y[r][c] = y[r][c] + bias;
    }
  }
  if (!how.activation) return;
  if (is_dense) width *= std::exchange(rows, 1);
  if constexpr (!is_complex_v<T>) {
    for (std::int64_t r = 0; how.activation == Op::relu && r < rows; ++r) {
      for (std::int64_t c = 0; c < width; ++c) y[r][c] = y[r][c] <= T{} ? T{} : y[r][c];
    }
  }
  if constexpr (std::is_floating_point_v<T>) {
    if (how.activation == Op::relu) return;
    const VectorFunction<T> activate = micro_kernels<T>().function(*how.activation);
    for (std::int64_t r = 0; r < rows; ++r) activate(y[r], y[r], width);
  }
}

template <class T>
void spmv(T* totals, const SliceRun& run, const T* values, const T* x) {
  std::int64_t next = 0;
  const auto take_column = [&]() -> std::int64_t {
    return run.wide_columns != nullptr ? run.wide_columns[next++] : run.narrow_columns[next++];
  };
  const auto add_to = [&](T& total, std::int64_t column) { total = total + *values++ * x[column]; };
  for (const RowSlice& slice : run.slices) {
    for (std::int32_t step = 0; step < slice.length; ++step) {
      std::int64_t column = 0;
      for (int lane = 0; lane < RowSlice::height; ++lane) {
        column = slice.is_stencil && lane > 0 ? column + 1 : take_column();
        add_to(totals[slice.rows[lane]], column);
      }
    }
  }
  for (const std::uint8_t row : run.leftover_rows) add_to(totals[row], take_column());
}

template <class T>
constexpr SparseKernels<T> sparse_table() {
  return {lanes, spmm<T>, sddmm<T>, finish<T>, spmv<T>};
}

}  // namespace spgrad::detail::cpu::portable
