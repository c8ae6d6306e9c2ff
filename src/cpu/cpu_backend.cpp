#include <algorithm>

#include "src/cpu/cpu_kernels.hpp"
#include "src/cpu/staged.hpp"

namespace spgrad::detail {
namespace cpu {
namespace {

// Half types accumulate in float32, so their products are float32's between two conversions.
template <class Kernel>
void run_widened(const Matrices& out, const Matrices& a, const Matrices& b, const Kernel& kernel) {
  if (!is_half(out.dtype)) return kernel(out, a, b);
  const Staged wide_out(out, DType::float32);
  const Staged wide_a(a, DType::float32);
  const Staged wide_b(b, DType::float32);
  kernel(wide_out.matrices(), wide_a.load(), wide_b.load());
  wide_out.store();
}

// The same for a kernel that sums along a's rows and b's columns, and takes at most `longest` terms
// at a time in single precision; see Note [Long sums].
template <class Kernel>
void run_in_pieces(const Matrices& out, const Matrices& a, const Matrices& b, std::int64_t longest,
                   const Kernel& kernel) {
  const DType wide = total_dtype(out.dtype);
  if (a.cols <= longest || wide == out.dtype) return run_widened(out, a, b, kernel);
  const Staged piece(out, math_dtype(out.dtype));
  const Staged wide_piece(out, wide);
  const Staged total(out, wide);
  const View sum = as_view(total.matrices());
  fill_with_zeros(total.matrices());
  for (std::int64_t first = 0; first < a.cols; first += longest) {
    const std::int64_t count = std::min(longest, a.cols - first);
    const Staged left(a.columns(first, count), math_dtype(a.dtype), is_half(a.dtype));
    const Staged right(b.transposed().columns(first, count), math_dtype(b.dtype), is_half(b.dtype));
    kernel(piece.matrices(), left.load(), right.load().transposed());
    copy(as_view(wide_piece.matrices()), as_view(piece.matrices()));
    elementwise({Op::add}, sum, sum, as_view(wide_piece.matrices()));
  }
  total.store();
}

}  // namespace

void CpuBackend::gemm(const Matrices& out, const Matrices& a, const Matrices& b) const {
  // It adds up tiles of 256 terms, so an addition sees a few hundred terms at most.
  constexpr std::int64_t longest = 64 * max_short_sum;
  if (a.cols <= longest) return cpu::gemm(out, a, b);
  run_in_pieces(out, a, b, longest, cpu::gemm);
}

void CpuBackend::spmm(const Matrices& out, const CsrView& pattern, const Matrices& values,
                      const Matrices& x) const {
  cpu::spmm(out, pattern, values, x);
}

void CpuBackend::sddmm(const Matrices& out, const CsrView& pattern, const Matrices& u,
                       const Matrices& v) const {
  run_in_pieces(out, u, v, max_short_sum,
                [&](auto&& y, auto&& a, auto&& b) { cpu::sddmm(y, pattern, a, b); });
}

void CpuBackend::spgemm(const Matrices& out, const SparseProduct<CsrView>& product,
                        const Matrices& u, const Matrices& w) const {
  run_widened(out, u, w, [&](auto&& y, auto&& a, auto&& b) { cpu::spgemm(y, product, a, b); });
}

}  // namespace cpu

const Backend& cpu_backend() {
  static constinit const cpu::CpuBackend backend;
  return backend;
}

}  // namespace spgrad::detail
