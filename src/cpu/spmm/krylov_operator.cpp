// The CPU's operator for Krylov methods, which repacks a real matrix once that pays.
#include <numeric>
#include <optional>

#include "src/core/strides.hpp"
#include "src/cpu/cpu_kernels.hpp"
#include "src/cpu/spmm/row_slices.hpp"
#include "src/cpu/spmm/strategy.hpp"

namespace spgrad::detail::cpu {
namespace {

// About as many products as it takes to repay packing the matrix, and packing it with windows.
constexpr std::int64_t products_before_packing = 16;
constexpr std::int64_t products_before_windows = 256;

template <class T>
T* elements_of(const View& x) {
  return reinterpret_cast<T*>(x.data);
}

template <class T>
class SlicedKrylov final : public CsrOperator {
 public:
  using CsrOperator::CsrOperator;

  void apply(const View& out, const View& x) override {
    const bool is_vector = element_count(x.shape) == a_.pattern.cols;
    if (is_vector) count_product();
    if (!is_vector || !slices_) return CsrOperator::apply(out, x);
    slices_->spmv(elements_of<T>(x), [&](const auto& part) {
      std::copy_n(part.totals, part.rows, elements_of<T>(out) + part.first_row);
    });
  }

  VectorOps::Reals apply_and_dot(const View& out, const View& x, VectorOps& vectors) override {
    if (x.shape[1] > 1 || !slices_) return CsrOperator::apply_and_dot(out, x, vectors);
    count_product();
    const auto dot = micro_kernels<T>().dot;
    slices_->spmv(elements_of<T>(x), [&](const auto& part) {
      std::copy_n(part.totals, part.rows, elements_of<T>(out) + part.first_row);
      dots_[part.group] = dot(elements_of<T>(x) + part.first_row, part.totals, part.rows);
    });
    return {std::accumulate(dots_.begin(), dots_.end(), 0.0)};
  }

 private:
  void count_product() {
    const bool tries_windows = ++products_ == products_before_windows;
    if (products_ != products_before_packing && !tries_windows) return;
    if (!RowSlices<T>::can_hold(a_.pattern)) return;
    slices_.emplace(a_.pattern, elements_of<T>(a_.values),
                    tries_windows ? max_window_bytes(a_.pattern, dtype_of<T>(), cache_sizes()) : 0);
    dots_.resize(slices_->groups());
  }

  std::int64_t products_ = 0;
  std::optional<RowSlices<T>> slices_;
  HostVector<double> dots_;  // one for each group, so that the threads don't decide the order
};

}  // namespace

std::unique_ptr<KrylovOperator> CpuBackend::krylov_operator(const MatrixView& a) const {
  const DType dtype = a.values.dtype;
  if (a.pattern.nnz > 0 && dtype == DType::float32) return std::make_unique<SlicedKrylov<float>>(a);
  if (a.pattern.nnz > 0 && dtype == DType::float64)
    return std::make_unique<SlicedKrylov<double>>(a);
  return std::make_unique<CsrOperator>(a);
}

}  // namespace spgrad::detail::cpu
