// The innermost loops of the ops that work on a whole line of float32 or float64.
#pragma once

#include <cstdint>

namespace spgrad::detail::cpu {

// Lines that follow each other, none of them empty. The output is apart from the input.
template <class T>
struct LineRun {
  T* out;
  const T* x;
  std::int64_t count, length;
};

// The first three compute what src/backend/per_line.hpp does.
template <class T>
struct LineKernels {
  void (*softmax)(const LineRun<T>& lines, bool logarithm);
  // Any of the pointers may be null.
  void (*layer_norm)(const LineRun<T>& lines, T* inverse_deviations, const T* weight, const T* bias,
                     double eps);
  // The output has one element for each line.
  void (*norm)(const LineRun<T>& lines);
  // The place of a line's first NaN, or else of its first extreme.
  std::int64_t (*find_extreme)(const T* x, std::int64_t length, bool smallest);
};

// The kernels for the best instruction set of this CPU.
const LineKernels<float>& line_kernels(float /*tag*/);
const LineKernels<double>& line_kernels(double /*tag*/);

}  // namespace spgrad::detail::cpu
