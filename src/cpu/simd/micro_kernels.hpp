// The innermost loops: serial, and over operands whose rows are contiguous.
// Threads, strides and blocking are the drivers' business.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <type_traits>

#include "src/backend/formula.hpp"
#include "src/backend/operators.hpp"
#include "src/backend/random.hpp"

namespace spgrad::detail::cpu {

constexpr std::int64_t cache_line = 64;
// Rows of up to this many lines multiply faster if each starts on one.
constexpr int max_padded_lines = 3;

template <class T>
struct Strided2d {
  T* data;
  std::int64_t row_stride, col_stride;

  T& operator()(std::int64_t row, std::int64_t col) const {
    return data[row * row_stride + col * col_stride];
  }
  Strided2d from(std::int64_t row, std::int64_t col) const {
    return {&(*this)(row, col), row_stride, col_stride};
  }
  Strided2d transposed() const { return {data, col_stride, row_stride}; }
};

// A matrix with contiguous rows.
template <class T>
struct Rows {
  T* data;
  std::int64_t stride;

  T* operator[](std::int64_t row) const { return data + row * stride; }
};

// Consecutive rows of a pattern. Row numbers count from the block's first.
struct RowBlock {
  std::int64_t first_row, count;
  const std::int64_t* offsets;
  const std::int32_t* columns;  // of the whole pattern, as is the next
  std::int64_t last_entry;
  // Null, or at the first row of each supernode its size. A supernode's rows share their columns.
  const std::uint8_t* supernodes = nullptr;
  // Null, or the rows from the shortest to the longest.
  const std::uint8_t* by_length = nullptr;

  static constexpr int max_supernode = 3;
};

// For operands that outgrow the caches. Neither changes a result.
struct Traffic {
  bool prefetch_x = false;
  bool stream_y = false;  // write past the cache, so that the lines aren't fetched first
};

// Rows side by side: `length` steps, each with one entry for each lane. See RowSlices.
struct RowSlice {
  static constexpr int height = 8;
  std::int32_t length;
  bool is_stencil;  // each lane's row and columns are one past those of the lane before
  std::array<std::uint8_t, height> rows;  // where each lane's sum is added
};

struct SliceRun {
  std::span<const RowSlice> slices;
  std::span<const std::uint8_t> leftover_rows;  // of the entries after theirs
  const std::uint16_t* narrow_columns;          // this or the next is null
  const std::uint32_t* wide_columns;
};

template <class T>
using VectorFunction = void (*)(T* out, const T* x, std::int64_t count);

template <class T>
struct MicroKernels {
  // Elements in a vector.
  std::int64_t lanes;

  // y = block @ x over `width` columns.
  void (*spmm)(Rows<T> y, const RowBlock& block, const T* values, Rows<const T> x,
               std::int64_t width, Traffic traffic);
  // out[e] = u[entry_rows[e]] · v[columns[e]] over `depth` elements, for the block's entries.
  void (*sddmm)(T* out, const RowBlock& block, const std::uint8_t* entry_rows, Rows<const T> u,
                Rows<const T> v, std::int64_t depth);
  // c += a @ panel, where the panel is contiguous, `depth` long and two vectors wide.
  void (*gemm)(Rows<T> c, Rows<const T> a, const T* panel, std::int64_t rows, std::int64_t depth);
  void (*copy)(Strided2d<T> out, Strided2d<const T> x, std::int64_t rows, std::int64_t cols);
  // The vectorised form of an op that the compiler can't vectorise by itself; else null.
  VectorFunction<T> (*function)(Op op);
  void (*drop)(T* out, const T* x, std::int64_t begin, std::int64_t end, Dropout dropout);

  // The epilogue, for rows of the product from `first_row` on.
  void (*finish)(Rows<T> y, std::int64_t rows, std::int64_t width, const Epilogue& how,
                 std::int64_t first_row) = nullptr;
  // Adds each entry's term to its row of `totals`.
  void (*spmv)(T* totals, const SliceRun& run, const T* values, const T* x) = nullptr;

  // For real types, over `count` elements; src/backend/vector_ops.hpp says what each does.
  T (*dot)(const T* x, const T* y, std::int64_t count) = nullptr;
  std::array<T, 2> (*update_residual)(T* r, T alpha, const T* q, const T* weights,
                                      std::int64_t count) = nullptr;
  void (*update_direction)(T* x, T* p, T alpha, T beta, const T* weights, const T* z,
                           std::int64_t count) = nullptr;
};

template <class Half>
struct HalfKernels {
  void (*widen)(Rows<float> out, Rows<const Half> x, std::int64_t rows, std::int64_t cols);
  void (*narrow)(Rows<Half> out, Rows<const float> x, std::int64_t rows, std::int64_t cols);
};

// Plain loops: for the types without vector kernels, and for the edges of those that have them.
namespace portable {

constexpr std::int64_t lanes = 2;

template <class T>
T row_times_vector(std::int64_t begin, std::int64_t end, const std::int32_t* columns,
                   const T* values, Rows<const T> x) {
  if constexpr (is_complex_v<T>) {
    // Two real multiples of x, which need no shuffles until the end.
    using Real = decltype(T::re);
    using Pair [[gnu::vector_size(sizeof(T))]] = Real;
    Pair by_real{};
    Pair by_imaginary{};
    for (std::int64_t e = begin; e < end; ++e) {
      const auto element = reinterpret_bits<Pair>(*x[columns[e]]);
      by_real += values[e].re * element;
      by_imaginary += values[e].im * element;
    }
    return {by_real[0] - by_imaginary[1], by_real[1] + by_imaginary[0]};
  } else {
    T total{};
    for (std::int64_t e = begin; e < end; ++e) total = total + values[e] * *x[columns[e]];
    return total;
  }
}

template <class T>
void spmm(Rows<T> y, const RowBlock& block, const T* values, Rows<const T> x, std::int64_t width,
          Traffic /*traffic*/) {
  for (std::int64_t r = 0; r < block.count; ++r) {
    T* out = y[r];
    if (width == 1) {
      *out = row_times_vector(block.offsets[r], block.offsets[r + 1], block.columns, values, x);
      continue;
    }
    std::fill_n(out, width, T{});
    for (std::int64_t e = block.offsets[r]; e < block.offsets[r + 1]; ++e) {
      const T value = values[e];
      const T* in = x[block.columns[e]];
      for (std::int64_t c = 0; c < width; ++c) out[c] = out[c] + value * in[c];
    }
  }
}

template <class T>
void sddmm(T* out, const RowBlock& block, const std::uint8_t* entry_rows, Rows<const T> u,
           Rows<const T> v, std::int64_t depth) {
  for (std::int64_t e = block.offsets[0]; e < block.offsets[block.count]; ++e) {
    const T* left = u[entry_rows[e]];
    const T* right = v[block.columns[e]];
    T total{};
    for (std::int64_t k = 0; k < depth; ++k) total = total + left[k] * right[k];
    out[e] = total;
  }
}

template <class T>
void gemm(Rows<T> c, Rows<const T> a, const T* panel, std::int64_t rows, std::int64_t depth) {
  for (std::int64_t r = 0; r < rows; ++r) {
    std::array<T, 2 * lanes> totals{};
    for (std::int64_t k = 0; k < depth; ++k) {
      for (std::int64_t l = 0; l < 2 * lanes; ++l) {
        totals[l] = totals[l] + a[r][k] * panel[k * 2 * lanes + l];
      }
    }
    for (std::int64_t l = 0; l < 2 * lanes; ++l) c[r][l] = c[r][l] + totals[l];
  }
}

template <class T>
void copy(Strided2d<T> out, Strided2d<const T> x, std::int64_t rows, std::int64_t cols) {
  for (std::int64_t r = 0; r < rows; ++r) {
    for (std::int64_t c = 0; c < cols; ++c) out(r, c) = x(r, c);
  }
}

template <class T>
VectorFunction<T> function(Op /*op*/) {
  return nullptr;
}

template <class T>
void drop(T* out, const T* x, std::int64_t begin, std::int64_t end, Dropout dropout) {
  for (std::int64_t i = begin; i < end; ++i) out[i] = dropout(x[i], i);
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
  if constexpr (!is_complex_v<T>) {
    const std::int64_t length = is_dense ? rows * width : width;
    for (std::int64_t r = 0; how.relu && r < (is_dense ? 1 : rows); ++r) {
      for (std::int64_t c = 0; c < length; ++c) y[r][c] = y[r][c] <= T{} ? T{} : y[r][c];
    }
  }
}

template <class T>
void spmv(T* totals, const SliceRun& run, const T* values, const T* x) {
  std::int64_t e = 0;
  const auto add_to = [&](T& total) {
    const auto column = run.wide_columns != nullptr ? run.wide_columns[e] : run.narrow_columns[e];
    total = total + values[e++] * x[column];
  };
  for (const RowSlice& slice : run.slices) {
    for (std::int32_t step = 0; step < slice.length; ++step) {
      for (const std::uint8_t row : slice.rows) add_to(totals[row]);
    }
  }
  for (const std::uint8_t row : run.leftover_rows) add_to(totals[row]);
}

template <class T>
T dot(const T* x, const T* y, std::int64_t count) {
  T total{};
  for (std::int64_t i = 0; i < count; ++i) total = total + x[i] * y[i];
  return total;
}

template <class T>
std::array<T, 2> update_residual(T* r, T alpha, const T* q, const T* weights, std::int64_t count) {
  std::array<T, 2> squares{};
  for (std::int64_t i = 0; i < count; ++i) {
    r[i] = r[i] - alpha * q[i];
    squares[0] = squares[0] + r[i] * r[i];
    squares[1] = squares[1] + r[i] * (weights != nullptr ? weights[i] * r[i] : r[i]);
  }
  return squares;
}

template <class T>
void update_direction(T* x, T* p, T alpha, T beta, const T* weights, const T* z,
                      std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    x[i] = x[i] + alpha * p[i];
    p[i] = (weights != nullptr ? weights[i] * z[i] : z[i]) + beta * p[i];
  }
}

template <class To, class From>
void convert_rows(Rows<To> out, Rows<const From> x, std::int64_t rows, std::int64_t cols) {
  for (std::int64_t r = 0; r < rows; ++r) {
    for (std::int64_t c = 0; c < cols; ++c) out[r][c] = convert<To>(x[r][c]);
  }
}

template <class Half>
constexpr HalfKernels<Half> half_kernels = {convert_rows<float, Half>, convert_rows<Half, float>};

template <class T>
constexpr MicroKernels<T> kernels() {
  if constexpr (!is_half_v<T>) {
    return {lanes,
            spmm<T>,
            sddmm<T>,
            gemm<T>,
            copy<T>,
            function<T>,
            drop<T>,
            finish<T>,
            spmv<T>,
            dot<T>,
            update_residual<T>,
            update_direction<T>};
  } else {
    return {lanes,   nullptr,     nullptr, nullptr,
            copy<T>, function<T>, drop<T>};  // half types are widened for products
  }
}

}  // namespace portable

// The kernels for the best instruction set of this CPU.
const MicroKernels<float>& vector_kernels(float /*tag*/);
const MicroKernels<double>& vector_kernels(double /*tag*/);
const HalfKernels<Float16>& vector_kernels(Float16 /*tag*/);
const HalfKernels<BFloat16>& vector_kernels(BFloat16 /*tag*/);

template <class T>
const MicroKernels<T>& micro_kernels() {
  if constexpr (std::is_floating_point_v<T>) {
    return vector_kernels(T{});
  } else {
    static constexpr MicroKernels<T> kernels = portable::kernels<T>();
    return kernels;
  }
}

// out = x, between any two types. Copies, and contiguous rows of half types, are vectorised.
template <class To, class From>
void transfer(Strided2d<To> out, Strided2d<const From> x, std::int64_t rows, std::int64_t cols) {
  if constexpr (std::is_same_v<To, From>) {
    micro_kernels<To>().copy(out, x, rows, cols);
  } else {
    if (out.col_stride == 1 && x.col_stride == 1) {
      const Rows<To> to{out.data, out.row_stride};
      const Rows<const From> from{x.data, x.row_stride};
      if constexpr (is_half_v<From> && std::is_same_v<To, float>) {
        return vector_kernels(From{}).widen(to, from, rows, cols);
      } else if constexpr (is_half_v<To> && std::is_same_v<From, float>) {
        return vector_kernels(To{}).narrow(to, from, rows, cols);
      }
    }
    for (std::int64_t r = 0; r < rows; ++r) {
      for (std::int64_t c = 0; c < cols; ++c) out(r, c) = convert<To>(x(r, c));
    }
  }
}

}  // namespace spgrad::detail::cpu
