#include <algorithm>

#include "src/backend/host_backend.hpp"
#include "src/cpu/cpu_kernels.hpp"
#include "src/cpu/staged.hpp"

namespace spgrad::detail {
namespace {

// Half types accumulate in float32, so their products are float32's between two conversions.
template <class Kernel>
void run_widened(const Matrices& out, const Matrices& a, const Matrices& b, const Kernel& kernel) {
  if (!is_half(out.dtype)) return kernel(out, a, b);
  const cpu::Staged wide_out(out, DType::float32);
  const cpu::Staged wide_a(a, DType::float32);
  const cpu::Staged wide_b(b, DType::float32);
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
  const cpu::Staged piece(out, math_dtype(out.dtype));
  const cpu::Staged wide_piece(out, wide);
  const cpu::Staged total(out, wide);
  const View sum = as_view(total.matrices());
  cpu::fill_with_zeros(total.matrices());
  for (std::int64_t first = 0; first < a.cols; first += longest) {
    const std::int64_t count = std::min(longest, a.cols - first);
    const cpu::Staged left(a.columns(first, count), math_dtype(a.dtype), is_half(a.dtype));
    const cpu::Staged right(b.transposed().columns(first, count), math_dtype(b.dtype),
                            is_half(b.dtype));
    kernel(piece.matrices(), left.load(), right.load().transposed());
    cpu::copy(as_view(wide_piece.matrices()), as_view(piece.matrices()));
    cpu::elementwise({Op::add}, sum, sum, as_view(wide_piece.matrices()));
  }
  total.store();
}

class CpuBackend final : public HostBackend {
 public:
  void copy(const View& out, const View& x) const override { cpu::copy(out, x); }

  void elementwise(const Formula& formula, const View& out, const View& x,
                   const View& y) const override {
    cpu::elementwise(formula, out, x, y);
  }

  void sum(const Lines& out, const Lines& x, double divisor) const override {
    cpu::sum(out, x, divisor);
  }

  void gather(const Lines& out, const Matrices& x, const IndexMap& map) const override {
    cpu::gather(out, x, map);
  }

  void scatter(const Lines& out, const Lines& x, const IndexMap& map,
               bool accumulate) const override {
    accumulate ? cpu::scatter_add(out, x, map) : cpu::scatter(out, x, map, false);
  }

  void dropout(const Lines& out, const Lines& x, const Dropout& dropout) const override {
    cpu::dropout(out, x, dropout);
  }

  void softmax(const Lines& out, const Lines& x, const CsrView* rows,
               bool logarithm) const override {
    cpu::softmax(out, x, rows, logarithm);
  }

  void argmax(const Lines& out, const Lines& x) const override { cpu::argmax(out, x); }

  void gemm(const Matrices& out, const Matrices& a, const Matrices& b) const override {
    // It adds up tiles of 256 terms, so an addition sees a few hundred terms at most.
    run_in_pieces(out, a, b, 64 * max_short_sum, cpu::gemm);
  }

  void spmm(const Matrices& out, const CsrView& pattern, const Matrices& values,
            const Matrices& x) const override {
    cpu::spmm(out, pattern, values, x);
  }

  void sddmm(const Matrices& out, const CsrView& pattern, const Matrices& u,
             const Matrices& v) const override {
    run_in_pieces(out, u, v, max_short_sum,
                  [&](const Matrices& y, const Matrices& a, const Matrices& b) {
                    cpu::sddmm(y, pattern, a, b);
                  });
  }

  void spmm_extreme(const Extremes& out, const CsrView& pattern, const Matrices& values,
                    const Matrices& x) const override {
    cpu::spmm_extreme(out, pattern, values, x);
  }

  void spgemm(const Matrices& out, const SparseProduct<CsrView>& product, const Matrices& u,
              const Matrices& w) const override {
    run_widened(out, u, w, [&](const Matrices& y, const Matrices& a, const Matrices& b) {
      cpu::spgemm(y, product, a, b);
    });
  }

  std::unique_ptr<const FrozenOperator> frozen_operator(const MatrixView& a) const override {
    return cpu::packed_frozen_operator(a);
  }

  std::unique_ptr<KrylovOperator> krylov_operator(const MatrixView& a) const override {
    return cpu::packed_krylov_operator(a);
  }

  std::unique_ptr<VectorOps> vector_ops(const View& spare, const View& scalar) const override {
    return cpu::fused_vector_ops(spare, scalar);
  }
};

}  // namespace

const Backend& cpu_backend() {
  static constinit const CpuBackend backend;
  return backend;
}

}  // namespace spgrad::detail
