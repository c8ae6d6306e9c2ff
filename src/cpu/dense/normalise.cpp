// Kernels that measure or normalise dense lines: softmax, layer norm and the Euclidean norm.
#include <algorithm>

#include "src/core/parallel.hpp"
#include "src/cpu/cpu_kernels.hpp"
#include "src/cpu/dense/in_math_type.hpp"
#include "src/cpu/simd/line_kernels.hpp"

namespace spgrad::detail::cpu {
namespace {

// What a line costs beside its elements, in elements.
constexpr std::int64_t line_overhead = 64;

// Calls kernel(run, its first line) for runs that cover the lines, in parallel.
template <class S, class Kernel>
void for_each_run(const Lines& out, const Lines& x, double cost_per_element, const Kernel& kernel) {
  if (x.length == 0) return;
  // Half types are converted in runs that stay in L1.
  const std::int64_t run = is_half_v<S> ? ceil_div(3072, x.length) : x.outer;
  const double cost = cost_per_element * static_cast<double>(x.length + line_overhead);
  parallel_for(x.outer, cost, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t first = begin; first < end; first += run) {
      const std::int64_t count = std::min(run, end - first);
      in_math_type(&out.at<S>(first, 0, 0), &x.at<S>(first, 0, 0), count * x.length,
                   [&](Math<S>* y, const Math<S>* in) {
                     kernel(LineRun<Math<S>>{y, in, count, x.length}, first);
                   });
    }
  });
}

}  // namespace

void CpuBackend::softmax(const Lines& out, const Lines& x, const CsrView* rows,
                         bool logarithm) const {
  if (rows != nullptr) return sparse_softmax(out, x, *rows, logarithm);
  visit_dtype_where<is_real_floating>(x.dtype, [&]<class S>(S) {
    const auto softmax = line_kernels(Math<S>{}).softmax;
    for_each_run<S>(out, x, 1, [&](const auto& run, std::int64_t) { softmax(run, logarithm); });
  });
}

void CpuBackend::layer_norm(const LayerNorm& out, const Lines& x) const {
  visit_dtype_where<is_real_floating>(x.dtype, [&]<class S>(S) {
    using T = Math<S>;
    const Scratch memory(is_half_v<S> ? 2 * x.length : 0, sizeof(T));
    const auto constants = [&](const std::byte* vector, std::int64_t place) -> const T* {
      if (vector == nullptr) return nullptr;
      T* scratch = is_half_v<S> ? memory.data<T>() + place * x.length : nullptr;
      return widened(reinterpret_cast<const S*>(vector), x.length, scratch);
    };
    const T* weight = constants(out.weight, 0);
    const T* bias = constants(out.bias, 1);
    T* inverses = reinterpret_cast<T*>(out.inverse_deviations);
    const auto layer_norm = line_kernels(T{}).layer_norm;
    for_each_run<S>(out.values, x, 0.5, [&](const LineRun<T>& run, std::int64_t first) {
      layer_norm(run, inverses != nullptr ? inverses + first : nullptr, weight, bias, out.eps);
    });
  });
}

void CpuBackend::norm(const Lines& out, const Lines& x) const {
  if (x.length == 0) return fill_with_zeros(out.as_matrices());
  visit_dtype_where<is_float_or_double>(x.dtype, [&]<class T>(T) {
    const double cost = static_cast<double>(x.length + line_overhead) / 4;
    parallel_for(x.outer, cost, [&](std::int64_t begin, std::int64_t end) {
      line_kernels(T{}).norm(
          {&out.at<T>(begin, 0, 0), &x.at<T>(begin, 0, 0), end - begin, x.length});
    });
  });
}

}  // namespace spgrad::detail::cpu
