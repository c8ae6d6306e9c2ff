#include "src/cpu/kernels.hpp"
#include "src/cpu/scratch.hpp"
#include "src/host_backend.hpp"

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

Matrices as_row(const Lines& lines) {
  return {lines.data, lines.dtype, 1, 1, lines.outer * lines.length * lines.inner, 0, 0, 1};
}

Lines moved_to(Lines lines, const Matrices& memory) {
  lines.data = memory.data;
  lines.dtype = memory.dtype;
  return lines;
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

  void gather(const Lines& out, const Lines& x, const IndexMap& map) const override {
    cpu::gather(out, x, map);
  }

  void scatter(const Lines& out, const Lines& x, const IndexMap& map,
               bool accumulate) const override {
    if (!is_half(out.dtype) || map.injective()) return cpu::scatter(out, x, map, accumulate);
    const cpu::Staged wide_out(as_row(out), DType::float32);
    const cpu::Staged wide_x(as_row(x), DType::float32);
    cpu::scatter(moved_to(out, wide_out.load()), moved_to(x, wide_x.load()), map, accumulate);
    wide_out.store();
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
    run_widened(out, a, b, cpu::gemm);
  }

  void spmm(const Matrices& out, const CsrView& pattern, const Matrices& values,
            const Matrices& x) const override {
    cpu::spmm(out, pattern, values, x);
  }

  void sddmm(const Matrices& out, const CsrView& pattern, const Matrices& u,
             const Matrices& v) const override {
    run_widened(out, u, v, [&](const Matrices& y, const Matrices& a, const Matrices& b) {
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
};

}  // namespace

const Backend& cpu_backend() {
  static const CpuBackend backend;
  return backend;
}

}  // namespace spgrad::detail
