#pragma once

#include "src/core/scratch.hpp"
#include "src/cpu/simd/micro_kernels.hpp"

namespace spgrad::detail::cpu {

// Calls kernel(out, x) on `count` elements each, through float32 copies if they are of a half type.
template <class S, class Kernel>
void in_math_type(S* out, const S* x, [[maybe_unused]] std::int64_t count, const Kernel& kernel) {
  if constexpr (is_half_v<S>) {
    const Scratch wide_x(count, sizeof(float));
    const Scratch wide_out(count, sizeof(float));
    kernel(wide_out.data<float>(), widened(x, count, wide_x.data<float>()));
    transfer<S, float>({out, count, 1}, {wide_out.data<float>(), count, 1}, 1, count);
  } else {
    kernel(out, x);
  }
}

}  // namespace spgrad::detail::cpu
