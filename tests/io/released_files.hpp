// What the files in saved_by_<version>/ hold. The library of that release wrote them, by saving
// these tensors. They must never be written again, and so these must never change.
#pragma once

#include <complex>
#include <cstdint>
#include <limits>
#include <spgrad/spgrad.hpp>
#include <string>
#include <vector>

namespace spgrad::io_test {

// Six values that need the whole of the dtype. The second is a zero.
inline Tensor released_values(DType dtype) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (dtype == DType::int32) return tensor<std::int32_t>({1, 0, -7, INT32_MAX, INT32_MIN, 42});
  if (dtype == DType::int64) return tensor<std::int64_t>({1, 0, -7, INT64_MAX, INT64_MIN, 42});
  if (!is_complex(dtype)) return tensor<double>({0.1, 0, -1.0 / 3, 6e4, 3e-7, infinity}).to(dtype);
  return tensor<std::complex<double>>({{0.1, -2}, 0, {0, 1.0 / 3}, 6e4, {3e-7, 1}, {5, -infinity}})
      .to(dtype);
}

inline Tensor released_dense(DType dtype) { return released_values(dtype).reshape({2, 3}); }

// With an empty row and an empty column.
inline CsrTensor released_csr(DType dtype) {
  return csr({0, 3, 3, 6}, {0, 1, 3, 0, 2, 3}, released_values(dtype), {3, 5});
}

// Unsorted, and with a position that is listed twice.
inline CooTensor released_coo(DType dtype) {
  return coo({2, 0, 2, 0, 1, 0}, {3, 1, 3, 0, 2, 3}, released_values(dtype), {3, 5});
}

// Since 0.2.0.
inline StateDict released_state() {
  StateDict state;
  for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64,
                            DType::complex64, DType::complex128, DType::int32, DType::int64}) {
    const std::string suffix(name(dtype));
    state.emplace("dense_" + suffix, released_dense(dtype));
    state.emplace("csr_" + suffix, released_csr(dtype));
    state.emplace("coo_" + suffix, released_coo(dtype));
    state.emplace("batch_" + suffix, csr({0, 2, 3}, {0, 2, 1}, released_dense(dtype), {2, 3}));
  }
  return state;
}

// A step of the run whose optimiser's state, after the first, is adamw.safetensors. Each step
// moves x, which starts as bfloat16 [256, 256], by [-0.25, 0.25].
inline void released_step(AdamW& optimizer, const Tensor& x) {
  optimizer.zero_grad();
  x.clone().backward(tensor<float>({2, -4}).to(DType::bfloat16));
  optimizer.step();
}
inline constexpr AdamOptions released_options{.lr = 0.25, .beta1 = 0.5, .beta2 = 0.75, .eps = 0};

}  // namespace spgrad::io_test
