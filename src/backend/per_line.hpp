// Kernels as the work for one contiguous line: the plain algorithms, for the reference and for what
// the CPU and CUDA have no faster form of. C++17, for nvcc.
#pragma once

#include "src/backend/math.hpp"
#include "src/core/operands.hpp"

namespace spgrad::detail {

template <class T>
SPGRAD_HOST_DEVICE Math<T> largest(const T* x, std::int64_t length) {
  Math<T> top = -INFINITY;
  for (std::int64_t j = 0; j < length; ++j) top = widen(x[j]) > top ? widen(x[j]) : top;
  return top;
}

template <class T>
SPGRAD_HOST_DEVICE void softmax_line(T* out, const T* x, std::int64_t length, bool logarithm) {
  const Math<T> top = largest(x, length);
  double total = 0;
  for (std::int64_t j = 0; j < length; ++j) total += std::exp(widen(x[j]) - top);
  const auto scale = static_cast<Math<T>>(logarithm ? std::log(total) : total);
  for (std::int64_t j = 0; j < length; ++j) {
    const Math<T> shifted = widen(x[j]) - top;
    out[j] = narrow<T>(logarithm ? shifted - scale : std::exp(shifted) / scale);
  }
}

// A power of two that brings the line to where the sum of its squares fits in a double.
template <class T>
SPGRAD_HOST_DEVICE double scale_for_squares(const T* x, std::int64_t length) {
  double top = 0;
  for (std::int64_t j = 0; j < length; ++j) {
    const double size = std::fabs(convert<double>(x[j]));
    top = size > top ? size : top;  // GCC 12 for AArch64 crashes on a loop over fmax
  }
  return top > 0x1p450 ? 0x1p-600 : top < 0x1p-450 ? 0x1p600 : 1;
}

template <class T>
SPGRAD_HOST_DEVICE double norm_line(const T* x, std::int64_t length) {
  const double scale = scale_for_squares(x, length);
  double total = 0;
  for (std::int64_t j = 0; j < length; ++j) {
    const double scaled = convert<double>(x[j]) * scale;
    total += scaled * scaled;
  }
  return std::sqrt(total) / scale;
}

// Returns the inverse deviation. `weight` and `bias` may be null, and the line isn't empty.
template <class T>
SPGRAD_HOST_DEVICE double layer_norm_line(T* out, const T* x, std::int64_t length, const T* weight,
                                          const T* bias, double eps) {
  const double scale = scale_for_squares(x, length);
  const auto count = static_cast<double>(length);
  // Differences from an element are exact where the mean is large beside them.
  const auto offset = [&](std::int64_t j) {
    return convert<double>(x[j]) * scale - convert<double>(x[0]) * scale;
  };
  double mean = 0;
  for (std::int64_t j = 0; j < length; ++j) mean += offset(j);
  mean /= count;
  double squares = 0;
  for (std::int64_t j = 0; j < length; ++j) squares += (offset(j) - mean) * (offset(j) - mean);
  const double inverse = 1 / std::hypot(std::sqrt(squares / count), std::sqrt(eps) * scale);
  for (std::int64_t j = 0; j < length; ++j) {
    double y = (offset(j) - mean) * inverse;
    if (weight != nullptr) y *= convert<double>(weight[j]);
    if (bias != nullptr) y += convert<double>(bias[j]);
    out[j] = convert<T>(y);
  }
  return inverse * scale;
}

template <class T>
SPGRAD_HOST_DEVICE void layer_norm_line(const LayerNorm& out, const Lines& x, std::int64_t o) {
  const double inverse = layer_norm_line(&out.values.at<T>(o, 0, 0), &x.at<T>(o, 0, 0), x.length,
                                         reinterpret_cast<const T*>(out.weight),
                                         reinterpret_cast<const T*>(out.bias), out.eps);
  if (out.inverse_deviations == nullptr) return;
  reinterpret_cast<Math<T>*>(out.inverse_deviations)[o] = static_cast<Math<T>>(inverse);
}

// The order of a Ranking, for elements x and y at places i and j.
template <class M>
SPGRAD_HOST_DEVICE bool ranks_before(M x, std::int64_t i, M y, std::int64_t j, bool smallest) {
  return i < j ? !math::beats(y, x, smallest) : math::beats(x, y, smallest);
}

// Heapsort of the best so far, in the output's own memory. The root is the worst of them.
template <class T>
SPGRAD_HOST_DEVICE void topk_line(const Ranking& out, const Lines& lines, std::int64_t o) {
  const T* x = &lines.at<T>(o, 0, 0);
  std::int64_t* heap = &out.places.at<std::int64_t>(o, 0, 0);
  const std::int64_t k = out.places.length;
  const auto before = [&](std::int64_t i, std::int64_t j) {
    return ranks_before(widen(x[i]), i, widen(x[j]), j, out.smallest);
  };
  const auto sift_down = [&](std::int64_t place, std::int64_t hole, std::int64_t size) {
    for (std::int64_t child = 2 * hole + 1; child < size; child = 2 * hole + 1) {
      if (child + 1 < size && before(heap[child], heap[child + 1])) ++child;
      if (before(heap[child], place)) break;
      heap[hole] = heap[child];
      hole = child;
    }
    heap[hole] = place;
  };
  for (std::int64_t j = k; j-- > 0;) sift_down(j, j, k);
  for (std::int64_t j = k; k > 0 && j < lines.length; ++j) {
    if (before(j, heap[0])) sift_down(j, 0, k);
  }
  for (std::int64_t size = k; size-- > 0;) {
    const std::int64_t worst = heap[0];
    sift_down(heap[size], 0, size);
    heap[size] = worst;
    out.values.at<T>(o, size, 0) = x[worst];
  }
}

}  // namespace spgrad::detail
