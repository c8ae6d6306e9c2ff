// Compiles an optimiser's update once for each instruction set, and picks one at run time.
#include <utility>

#include "src/cpu/optim/update_kernels.hpp"
#include "src/cpu/simd/micro_kernels.hpp"
#include "src/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/cpu/optim/update_dispatch.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace spgrad::detail::cpu::HWY_NAMESPACE::optim {

#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
namespace hn = hwy::HWY_NAMESPACE;

#include "src/cpu/simd/halves.inl"

template <class D, class T>
HWY_INLINE void store_narrowed(hn::Vec<D> x, D d, T* out) {
  if constexpr (is_half_v<T>) {
    HWY_ALIGN float wide[hn::MaxLanes(D())];
    hn::Store(x, d, wide);
    convert_vector(d, out, wide);
  } else {
    hn::StoreU(x, d, out);
  }
}

// update_number, line by line, on whole vectors. Returns how many numbers those held. The rule and
// the arrays are copies, so that no store can be taken to change them.
template <class T>
std::int64_t update_vectors(const UpdateRule<Math<T>> rule, const UpdateArrays<T> arrays,
                            std::int64_t begin, std::int64_t count, T* parameter) {
  const hn::ScalableTag<Math<T>> d;
  constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(decltype(d)()));
  const std::int64_t end = begin + count / lanes * lanes;
  for (std::int64_t i = begin; i < end; i += lanes, parameter += lanes) {
    auto x = load_widened(d, parameter);
    if constexpr (is_half_v<T>) {
      const auto master = hn::LoadU(d, arrays.master + i);
      T rounded[lanes];
      store_narrowed(master, d, rounded);
      x = hn::IfThenElse(hn::Eq(load_widened(d, rounded), x), master, x);
    }
    auto g = load_widened(d, arrays.gradient + i);
    if (rule.weight_decay != 0) g = g + hn::Set(d, rule.weight_decay) * x;
    auto direction = g;
    if (arrays.first != nullptr) {
      direction =
          hn::Set(d, rule.beta1) * hn::LoadU(d, arrays.first + i) + hn::Set(d, rule.gain1) * g;
      hn::StoreU(direction, d, arrays.first + i);
    }
    if (arrays.second != nullptr) {
      const auto second =
          hn::Set(d, rule.beta2) * hn::LoadU(d, arrays.second + i) + hn::Set(d, rule.gain2) * g * g;
      hn::StoreU(second, d, arrays.second + i);
      direction =
          direction / (hn::Sqrt(second) * hn::Set(d, rule.correction) + hn::Set(d, rule.eps));
    }
    x = x * hn::Set(d, rule.shrink) - hn::Set(d, rule.step_size) * direction;
    if constexpr (is_half_v<T>) hn::StoreU(x, d, arrays.master + i);
    store_narrowed(x, d, parameter);
  }
  return end - begin;
}
#endif

template <class T>
void update(const UpdateRule<Math<T>>& rule, const UpdateArrays<T>& arrays, std::int64_t begin,
            std::int64_t count, T* parameter) {
  std::int64_t done = 0;
#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  if constexpr (!std::is_same_v<T, Float16> || converts_float16) {
    done = update_vectors(rule, arrays, begin, count, parameter);
  }
#endif
  for (; done < count; ++done) update_number<T>(rule, arrays, begin + done, parameter[done]);
}

}  // namespace spgrad::detail::cpu::HWY_NAMESPACE::optim
HWY_AFTER_NAMESPACE();

namespace spgrad::detail::cpu::HWY_NAMESPACE {

UpdateKernel<Float16> float16_update() { return optim::update<Float16>; }
UpdateKernel<BFloat16> bfloat16_update() { return optim::update<BFloat16>; }
UpdateKernel<float> float_update() { return optim::update<float>; }
UpdateKernel<double> double_update() { return optim::update<double>; }

}  // namespace spgrad::detail::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace spgrad::detail::cpu {

HWY_EXPORT(float16_update);
HWY_EXPORT(bfloat16_update);
HWY_EXPORT(float_update);
HWY_EXPORT(double_update);

UpdateKernel<Float16> update_kernel(Float16 /*tag*/) {
  return HWY_DYNAMIC_DISPATCH(float16_update)();
}

UpdateKernel<BFloat16> update_kernel(BFloat16 /*tag*/) {
  return HWY_DYNAMIC_DISPATCH(bfloat16_update)();
}

UpdateKernel<float> update_kernel(float /*tag*/) { return HWY_DYNAMIC_DISPATCH(float_update)(); }

UpdateKernel<double> update_kernel(double /*tag*/) { return HWY_DYNAMIC_DISPATCH(double_update)(); }

}  // namespace spgrad::detail::cpu
#endif
