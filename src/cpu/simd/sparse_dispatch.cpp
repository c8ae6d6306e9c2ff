// Compiles the sparse micro-kernels once for each instruction set, and picks one at run time.
#include <bit>
#include <cstring>
#include <tuple>
#include <utility>

#include "src/cpu/simd/sparse_portable.hpp"
#include "src/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/cpu/simd/sparse_dispatch.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
HWY_BEFORE_NAMESPACE();
namespace spgrad::detail::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

#include "src/cpu/simd/traits.inl"
// Each group builds on those above it.
#include "src/cpu/simd/halves.inl"
#include "src/cpu/simd/strip.inl"
// Products with one vector.
#include "src/cpu/simd/spmv.inl"
#include "src/cpu/simd/windows.inl"
// Products with any number of columns.
#include "src/cpu/simd/sddmm.inl"
#include "src/cpu/simd/spmm.inl"
#include "src/cpu/simd/spmm_backward.inl"
#include "src/cpu/simd/spmm_complex.inl"
#include "src/cpu/simd/spmm_tiles.inl"

template <class T>
constexpr SparseKernels<T> sparse_table() {
  constexpr std::int64_t lanes = HWY_MAX_BYTES / sizeof(T);
  if constexpr (is_complex_v<T>) {
    return {lanes, complex_spmm<T>, complex_sddmm<T>, finish<T>, nullptr};
  } else {
    SparseKernels<T> kernels{lanes, spmm<T>, sddmm<T>, finish<T>, spmv<T>};
    kernels.spmm_permuted = spmm_permuted<T>;
    kernels.backward = spmm_backward<T>;
    kernels.placed_tiles = spmm_tiles<PlacedEntries<T>>;
    kernels.packed_tiles = spmm_tiles<PackedEntries<T, std::uint32_t>>;
    kernels.narrow_tiles = spmm_tiles<PackedEntries<T, std::uint8_t>>;
    if constexpr (has_windows<T>) {
      kernels.spmv_windows = spmv_windows<T>;
      kernels.window_step_cost = window_step_cost<T>;
    }
    return kernels;
  }
}

}  // namespace
}  // namespace spgrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#else
namespace spgrad::detail::cpu::HWY_NAMESPACE {
using portable::sparse_table;
}  // namespace spgrad::detail::cpu::HWY_NAMESPACE
#endif

namespace spgrad::detail::cpu::HWY_NAMESPACE {

const auto* sparse_tables() {
  static constexpr std::tuple tables{sparse_table<float>(), sparse_table<double>(),
                                     sparse_table<Complex64>(), sparse_table<Complex128>()};
  return &tables;
}

}  // namespace spgrad::detail::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace spgrad::detail::cpu {

HWY_EXPORT(sparse_tables);

template <class T>
const SparseKernels<T>& sparse_kernels() {
  if constexpr (is_integer_v<T>) {
    static constexpr SparseKernels<T> kernels = portable::sparse_table<T>();
    return kernels;
  } else {
    return std::get<SparseKernels<T>>(*HWY_DYNAMIC_DISPATCH(sparse_tables)());
  }
}

template const SparseKernels<float>& sparse_kernels();
template const SparseKernels<double>& sparse_kernels();
template const SparseKernels<Complex64>& sparse_kernels();
template const SparseKernels<Complex128>& sparse_kernels();
template const SparseKernels<Int32>& sparse_kernels();
template const SparseKernels<Int64>& sparse_kernels();

}  // namespace spgrad::detail::cpu
#endif
