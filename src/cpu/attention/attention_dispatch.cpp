// Compiles attention's kernel once for each instruction set, and picks one at run time.
#include <algorithm>
#include <tuple>

#include "src/cpu/attention/attention_kernels.hpp"
#include "src/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/cpu/attention/attention_dispatch.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace spgrad::detail::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

#include "src/cpu/attention/scores.inl"
#include "src/cpu/simd/functions.inl"
// This builds on those.
#include "src/cpu/attention/row_softmax.inl"

}  // namespace
}  // namespace spgrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

namespace spgrad::detail::cpu::HWY_NAMESPACE {

std::tuple<WeightsKernel<float>, WeightsKernel<double>> weights_kernels() {
#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  return {attention_weights<float>, attention_weights<double>};
#else
  return {};
#endif
}

}  // namespace spgrad::detail::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace spgrad::detail::cpu {

HWY_EXPORT(weights_kernels);

template <class T>
WeightsKernel<T> weights_kernel() {
  return std::get<WeightsKernel<T>>(HWY_DYNAMIC_DISPATCH(weights_kernels)());
}

template WeightsKernel<float> weights_kernel();
template WeightsKernel<double> weights_kernel();

}  // namespace spgrad::detail::cpu
#endif
