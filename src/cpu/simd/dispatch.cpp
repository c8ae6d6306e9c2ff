// Compiles the dense micro-kernels once for each instruction set, and picks one at run time.
#include <bit>
#include <cstring>
#include <utility>

#include "src/cpu/simd/krylov_kernels.hpp"
#include "src/cpu/simd/micro_kernels.hpp"
#include "src/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/cpu/simd/dispatch.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace spgrad::detail::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

#include "src/cpu/simd/traits.inl"
// The others build on that.
#include "src/cpu/simd/copy.inl"
#include "src/cpu/simd/functions.inl"
#include "src/cpu/simd/gemm.inl"
#include "src/cpu/simd/halves.inl"
#include "src/cpu/simd/krylov.inl"

}  // namespace spgrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

namespace spgrad::detail::cpu::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
template <class T>
constexpr MicroKernels<T> table = {
    hn::MaxLanes(hn::ScalableTag<T>()), gemm<T>, copy<T>, function<T>, drop<T>, dot<T>};
template <class T>
constexpr KrylovKernels<T> krylov_table = {axpby<T>, periodic_dot<T>, update_residual<T>,
                                           update_direction<T>};

template <class Half>
void copy_bits(Strided2d<Half> out, Strided2d<const Half> x, std::int64_t rows, std::int64_t cols) {
  copy<std::uint16_t>({&out.data->bits, out.row_stride, out.col_stride},
                      {&x.data->bits, x.row_stride, x.col_stride}, rows, cols);
}

template <class Half>
constexpr HalfKernels<Half> half_table() {
  if constexpr (std::is_same_v<Half, BFloat16> || converts_float16) {
    return {convert_rows<float, Half>, convert_rows<Half, float>, copy_bits<Half>};
  } else {
    return {portable::convert_rows<float, Half>, portable::convert_rows<Half, float>,
            copy_bits<Half>};
  }
}

template <class Half>
constexpr HalfKernels<Half> conversions = half_table<Half>();
#else
template <class T>
constexpr MicroKernels<T> table = portable::kernels<T>();
template <class T>
constexpr KrylovKernels<T> krylov_table = portable::krylov_kernels<T>;
template <class Half>
constexpr HalfKernels<Half> conversions = portable::half_kernels<Half>;
#endif

const MicroKernels<float>* float_kernels() { return &table<float>; }
const MicroKernels<double>* double_kernels() { return &table<double>; }
const KrylovKernels<float>* float_krylov() { return &krylov_table<float>; }
const KrylovKernels<double>* double_krylov() { return &krylov_table<double>; }
const HalfKernels<Float16>* float16_kernels() { return &conversions<Float16>; }
const HalfKernels<BFloat16>* bfloat16_kernels() { return &conversions<BFloat16>; }

}  // namespace spgrad::detail::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace spgrad::detail::cpu {

HWY_EXPORT(float_kernels);
HWY_EXPORT(double_kernels);
HWY_EXPORT(float_krylov);
HWY_EXPORT(double_krylov);
HWY_EXPORT(float16_kernels);
HWY_EXPORT(bfloat16_kernels);

const MicroKernels<float>& vector_kernels(float /*tag*/) {
  return *HWY_DYNAMIC_DISPATCH(float_kernels)();
}

const MicroKernels<double>& vector_kernels(double /*tag*/) {
  return *HWY_DYNAMIC_DISPATCH(double_kernels)();
}

const KrylovKernels<float>& krylov_kernels(float /*tag*/) {
  return *HWY_DYNAMIC_DISPATCH(float_krylov)();
}

const KrylovKernels<double>& krylov_kernels(double /*tag*/) {
  return *HWY_DYNAMIC_DISPATCH(double_krylov)();
}

const HalfKernels<Float16>& vector_kernels(Float16 /*tag*/) {
  return *HWY_DYNAMIC_DISPATCH(float16_kernels)();
}

const HalfKernels<BFloat16>& vector_kernels(BFloat16 /*tag*/) {
  return *HWY_DYNAMIC_DISPATCH(bfloat16_kernels)();
}

}  // namespace spgrad::detail::cpu
#endif
