// The CPU's operator for multigrid. A real matrix times one vector goes through row slices, and the
// rest of each step is done while the product is in L1.
#include "src/backend/level_operator.hpp"
#include "src/cpu/cpu_kernels.hpp"
#include "src/cpu/spmm/row_slices.hpp"

namespace spgrad::detail::cpu {
namespace {

template <class T>
class SlicedLevel final : public LevelOperator {
 public:
  // Windows take longer to plan than a solve's few cycles would gain by them.
  explicit SlicedLevel(const MatrixView& a)
      : LevelOperator(a), slices_(a.pattern, numbers(a.values), 0) {}

  void multiply(const View& out, const View& x) const override {
    run(out, x, [](std::int64_t /*row*/, T product) { return product; });
  }

  void multiply_add(const View& out, const View& y, const View& x) const override {
    run(out, x, [y = numbers(y)](std::int64_t row, T product) { return y[row] + product; });
  }

  void residual(const View& out, const View& b, const View& x) const override {
    run(out, x, [b = numbers(b)](std::int64_t row, T product) { return b[row] - product; });
  }

  void relax(const View& out, const View& d, const View& b, const View& x) const override {
    run(out, x, [d = numbers(d), b = numbers(b), x = numbers(x)](std::int64_t row, T product) {
      return x[row] + d[row] * (b[row] - product);
    });
  }

  bool borrows_matrix() const override { return false; }

 private:
  static T* numbers(const View& x) { return reinterpret_cast<T*>(x.data); }

  // out[row] = finish(row, (A x)[row]).
  template <class Finish>
  void run(const View& out, const View& x, const Finish& finish) const {
    slices_.spmv(numbers(x), [&](const auto& part) {
      T* results = numbers(out) + part.first_row;
      for (std::int64_t i = 0; i < part.rows; ++i) {
        results[i] = finish(part.first_row + i, part.totals[i]);
      }
    });
  }

  RowSlices<T> slices_;
};

}  // namespace

std::unique_ptr<const LevelOperator> CpuBackend::level_operator(const MatrixView& a) const {
  const DType dtype = a.values.dtype;
  if (a.pattern.nnz == 0 || is_complex(dtype) || !RowSlices<float>::can_hold(a.pattern)) {
    return std::make_unique<LevelOperator>(a);
  }
  if (dtype == DType::float32) return std::make_unique<SlicedLevel<float>>(a);
  return std::make_unique<SlicedLevel<double>>(a);
}

}  // namespace spgrad::detail::cpu
