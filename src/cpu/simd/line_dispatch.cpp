// Compiles the line kernels once for each instruction set, and picks one at run time.
#include <algorithm>
#include <limits>

#include "src/backend/per_line.hpp"
#include "src/cpu/simd/line_kernels.hpp"
#include "src/cpu/simd/micro_kernels.hpp"
#include "src/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/cpu/simd/line_dispatch.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// After highway.h, which it needs.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace spgrad::detail::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

#include "src/cpu/simd/functions.inl"
// This builds on that.
#include "src/cpu/simd/lines.inl"

template <class T>
constexpr LineKernels<T> line_table = {softmax<T>, layer_norm<T>, norm<T>, find_extreme<T>};

const LineKernels<float>* float_line_kernels() { return &line_table<float>; }
const LineKernels<double>* double_line_kernels() { return &line_table<double>; }

}  // namespace spgrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spgrad::detail::cpu {

HWY_EXPORT(float_line_kernels);
HWY_EXPORT(double_line_kernels);

const LineKernels<float>& line_kernels(float /*tag*/) {
  return *HWY_DYNAMIC_DISPATCH(float_line_kernels)();
}

const LineKernels<double>& line_kernels(double /*tag*/) {
  return *HWY_DYNAMIC_DISPATCH(double_line_kernels)();
}

}  // namespace spgrad::detail::cpu
#endif
