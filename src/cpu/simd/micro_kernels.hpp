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

template <class T>
using VectorFunction = void (*)(T* out, const T* x, std::int64_t count);

template <class T>
struct MicroKernels {
  // Elements in a vector.
  std::int64_t lanes;

  // c += a @ panel, where the panel is contiguous, `depth` long and two vectors wide.
  void (*gemm)(Rows<T> c, Rows<const T> a, const T* panel, std::int64_t rows, std::int64_t depth);
  void (*copy)(Strided2d<T> out, Strided2d<const T> x, std::int64_t rows, std::int64_t cols);
  // The vectorised form of an op that the compiler can't vectorise by itself; else null.
  VectorFunction<T> (*function)(Op op);
  void (*drop)(T* out, const T* x, std::int64_t begin, std::int64_t end, Dropout dropout);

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
            gemm<T>,
            copy<T>,
            function<T>,
            drop<T>,
            dot<T>,
            update_residual<T>,
            update_direction<T>};
  } else {
    return {lanes, nullptr, copy<T>, function<T>, drop<T>};  // half types are widened for products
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
