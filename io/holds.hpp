// Which values a dtype can be asked to hold, the same for every format.
#pragma once

#include <cmath>
#include <cstdint>
#include <spgrad/tensor.hpp>

namespace spgrad::detail::io {

// For an integer dtype.
inline bool holds(DType dtype, std::int64_t value) {
  return dtype == DType::int64 || value == static_cast<std::int32_t>(value);
}

// For a floating dtype. Rounding is what it is asked for; making a finite value infinite is not.
inline bool holds(DType dtype, double value) {
  if (dtype == DType::float64 || dtype == DType::complex128 || !std::isfinite(value)) return true;
  auto rounded = static_cast<float>(value);
  if (dtype == DType::float16) rounded = static_cast<float>(Float16(rounded));
  if (dtype == DType::bfloat16) rounded = static_cast<float>(BFloat16(rounded));
  return std::isfinite(rounded);
}

// A contiguous host tensor in `dtype`. Rejects it unless that holds each of its values.
Tensor convert_if_held(const Tensor& values, DType dtype);

}  // namespace spgrad::detail::io
