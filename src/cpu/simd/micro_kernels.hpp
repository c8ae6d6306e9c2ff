// The innermost dense loops: serial, and over operands whose rows are contiguous.
// Threads, strides and blocking are the drivers' business.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>

#include "src/backend/formula.hpp"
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

// c = a @ b, or c += a @ b.
template <class T>
struct DenseProduct {
  Rows<T> c;
  Strided2d<const T> a;
  Rows<const T> b;
  std::int64_t rows, cols, depth;
  bool adds;
};

template <class T>
using VectorFunction = void (*)(T* out, const T* x, std::int64_t count);

template <class T>
struct MicroKernels {
  // Elements in a vector.
  std::int64_t lanes;

  void (*gemm)(const DenseProduct<T>& product);
  void (*copy)(Strided2d<T> out, Strided2d<const T> x, std::int64_t rows, std::int64_t cols);
  // The vectorised form of an op that the compiler can't vectorise by itself, or else null. For
  // float32 and float64 a layer's GELU and SiLU always have one.
  VectorFunction<T> (*function)(Op op);
  // x[0] is at `place` in its tensor.
  void (*drop)(T* out, const T* x, std::int64_t count, std::int64_t place, Dropout dropout);
  T (*dot)(const T* x, const T* y, std::int64_t count);
};

template <class Half>
struct HalfKernels {
  void (*widen)(Rows<float> out, Rows<const Half> x, std::int64_t rows, std::int64_t cols);
  void (*narrow)(Rows<Half> out, Rows<const float> x, std::int64_t rows, std::int64_t cols);
  void (*copy)(Strided2d<Half> out, Strided2d<const Half> x, std::int64_t rows, std::int64_t cols);
};

// Plain loops: for the types without vector kernels, and for the edges of those that have them.
namespace portable {

constexpr std::int64_t lanes = 2;

template <class T, std::int64_t width = 2 * lanes>
void gemm(const DenseProduct<T>& product) {
  const auto& [c, a, b, rows, cols, depth, adds] = product;
  std::int64_t left = 0;
  for (; left + width <= cols; left += width) {
    for (std::int64_t r = 0; r < rows; ++r) {
      std::array<T, width> totals{};
      for (std::int64_t k = 0; k < depth; ++k) {
        for (std::int64_t l = 0; l < width; ++l) totals[l] = totals[l] + a(r, k) * b[k][left + l];
      }
      for (std::int64_t l = 0; l < width; ++l)
        c[r][left + l] = adds ? c[r][left + l] + totals[l] : totals[l];
    }
  }
  if constexpr (width > 1) {
    gemm<T, width / 2>(
        {{c.data + left, c.stride}, a, {b.data + left, b.stride}, rows, cols - left, depth, adds});
  }
}

template <class T>
void copy(Strided2d<T> out, Strided2d<const T> x, std::int64_t rows, std::int64_t cols) {
  const bool has_long_rows = out.col_stride == 1 && x.col_stride == 1 && cols >= 16;
  for (std::int64_t r = 0; r < rows; ++r) {
    if (has_long_rows) {
      std::copy_n(&x(r, 0), cols, &out(r, 0));
    } else {
      for (std::int64_t c = 0; c < cols; ++c) out(r, c) = x(r, c);
    }
  }
}

template <Op op, class T>
void map_each(T* out, const T* x, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) out[i] = Function<op, T>{}(x[i], x[i]);
}

template <class T>
VectorFunction<T> function([[maybe_unused]] Op op) {
  if constexpr (std::is_floating_point_v<T>) {
    if (op == Op::gelu) return map_each<Op::gelu, T>;
    if (op == Op::silu) return map_each<Op::silu, T>;
  }
  return nullptr;
}

template <class T>
void drop(T* out, const T* x, std::int64_t count, std::int64_t place, Dropout dropout) {
  for (std::int64_t i = 0; i < count; ++i) out[i] = dropout(x[i], place + i);
}

template <class T>
T dot(const T* x, const T* y, std::int64_t count) {
  T total{};
  for (std::int64_t i = 0; i < count; ++i) total = total + x[i] * y[i];
  return total;
}

template <class To, class From>
void convert_rows(Rows<To> out, Rows<const From> x, std::int64_t rows, std::int64_t cols) {
  for (std::int64_t r = 0; r < rows; ++r) {
    for (std::int64_t c = 0; c < cols; ++c) out[r][c] = convert<To>(x[r][c]);
  }
}

template <class Half>
constexpr HalfKernels<Half> half_kernels = {convert_rows<float, Half>, convert_rows<Half, float>,
                                            copy<Half>};

template <class T>
constexpr MicroKernels<T> kernels() {
  return {lanes, gemm<T>, copy<T>, function<T>, drop<T>, dot<T>};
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

// For a half type and float32, where one has contiguous rows and the other contiguous columns. The
// transposing is done in float32, on blocks that stay in L1.
template <class To, class From>
void convert_across(Strided2d<To> out, Strided2d<const From> x, std::int64_t rows,
                    std::int64_t cols) {
  if ((is_half_v<To> ? out.col_stride : x.col_stride) != 1)
    return convert_across(out.transposed(), x.transposed(), cols, rows);
  constexpr std::int64_t side = 64;
  alignas(cache_line) float block[side * side];
  const auto copy = vector_kernels(float{}).copy;
  for (std::int64_t r = 0; r < rows; r += side) {
    for (std::int64_t c = 0; c < cols; c += side) {
      const std::int64_t height = std::min(side, rows - r);
      const std::int64_t width = std::min(side, cols - c);
      if constexpr (is_half_v<To>) {
        copy({block, width, 1}, x.from(r, c), height, width);
        vector_kernels(To{}).narrow({&out(r, c), out.row_stride}, {block, width}, height, width);
      } else {
        vector_kernels(From{}).widen({block, width}, {&x(r, c), x.row_stride}, height, width);
        copy(out.from(r, c), {block, width, 1}, height, width);
      }
    }
  }
}

// out = x, between any two types. Copies, and conversions of half types, are vectorised.
template <class To, class From>
void transfer(Strided2d<To> out, Strided2d<const From> x, std::int64_t rows, std::int64_t cols) {
  constexpr bool widens = is_half_v<From> && std::is_same_v<To, float>;
  constexpr bool narrows = is_half_v<To> && std::is_same_v<From, float>;
  if constexpr (std::is_same_v<To, From> && is_half_v<To>) {
    vector_kernels(To{}).copy(out, x, rows, cols);
  } else if constexpr (std::is_same_v<To, From>) {
    micro_kernels<To>().copy(out, x, rows, cols);
  } else {
    if constexpr (widens || narrows) {
      if (out.col_stride == 1 && x.col_stride == 1) {
        const Rows<To> to{out.data, out.row_stride};
        const Rows<const From> from{x.data, x.row_stride};
        if constexpr (widens) return vector_kernels(From{}).widen(to, from, rows, cols);
        if constexpr (narrows) return vector_kernels(To{}).narrow(to, from, rows, cols);
      }
      if (out.row_stride == 1 && x.row_stride == 1)
        return transfer(out.transposed(), x.transposed(), cols, rows);
      if ((out.col_stride == 1 && x.row_stride == 1) || (out.row_stride == 1 && x.col_stride == 1))
        return convert_across(out, x, rows, cols);
    }
    for (std::int64_t r = 0; r < rows; ++r) {
      for (std::int64_t c = 0; c < cols; ++c) out(r, c) = convert<To>(x(r, c));
    }
  }
}

// `count` elements in the type of their arithmetic: where they lie, or converted in `scratch`.
template <class S>
const Math<S>* widened(const S* x, [[maybe_unused]] std::int64_t count,
                       [[maybe_unused]] Math<S>* scratch) {
  if constexpr (is_half_v<S>) {
    vector_kernels(S{}).widen({scratch, count}, {x, count}, 1, count);
    return scratch;
  } else {
    return x;
  }
}

}  // namespace spgrad::detail::cpu
