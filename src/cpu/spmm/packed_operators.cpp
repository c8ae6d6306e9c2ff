// The CPU's operators. For real matrices they keep a second copy of the values, as row slices.
#include <numeric>
#include <optional>

#include "src/cpu/cpu_kernels.hpp"
#include "src/cpu/spmm/row_blocks.hpp"
#include "src/cpu/spmm/row_slices.hpp"
#include "src/cpu/staged.hpp"

namespace spgrad::detail::cpu {
namespace {

// About as many products as it takes to repay the packing of the matrix.
constexpr std::int64_t products_before_packing = 16;

template <class T>
T* elements_of(const View& x) {
  return reinterpret_cast<T*>(x.data);
}

// Applies the epilogue to each block of results while that is in cache.
class FusedFrozen : public FrozenOperator {
 public:
  explicit FusedFrozen(const MatrixView& a) : FrozenOperator(a) {
    RowBlocks::of(a.pattern);  // now, so that no request waits for it
  }

  void apply(const Matrices& out, const Matrices& x, const Epilogue& epilogue) const override {
    spmm(out, a_.pattern, a_.values_for(out.batch), x, epilogue);
  }
};

template <class T>
class SlicedFrozen final : public FusedFrozen {
 public:
  explicit SlicedFrozen(const MatrixView& a)
      : FusedFrozen(a), slices_(a.pattern, elements_of<T>(a.values)) {}

  void apply(const Matrices& out, const Matrices& x, const Epilogue& epilogue) const override {
    if (out.batch * out.cols != 1) return FusedFrozen::apply(out, x, epilogue);
    const MicroKernels<T>& kernels = micro_kernels<T>();
    const Staged result(out, dtype_of<T>(), is_half(out.dtype));
    const Matrices& y = result.matrices();
    const Staged column(x, dtype_of<T>(),
                        is_half(x.dtype) || !x.transposed().has_contiguous_rows());
    slices_.spmv(reinterpret_cast<const T*>(column.load().data), [&](const auto& part) {
      if (epilogue) kernels.finish({part.totals, 1}, part.rows, 1, epilogue, part.first_row);
      kernels.copy({&y.at<T>(0, part.first_row, 0), 0, y.row_stride}, {part.totals, 0, 1}, 1,
                   part.rows);
    });
    result.store();
  }

 private:
  RowSlices<T> slices_;
};

template <class T>
class SlicedKrylov final : public CsrOperator {
 public:
  using CsrOperator::CsrOperator;

  void apply(const View& out, const View& x) override {
    if (++products_ == products_before_packing) {
      slices_.emplace(a_.pattern, elements_of<T>(a_.values));
      dots_.resize(slices_->windows());
    }
    if (!slices_) return CsrOperator::apply(out, x);
    slices_->spmv(elements_of<T>(x), [&](const auto& part) {
      std::copy_n(part.totals, part.rows, elements_of<T>(out) + part.first_row);
    });
  }

  double apply_and_dot(const View& out, const View& x, VectorOps& vectors) override {
    if (!slices_) return CsrOperator::apply_and_dot(out, x, vectors);
    const auto dot = micro_kernels<T>().dot;
    slices_->spmv(elements_of<T>(x), [&](const auto& part) {
      std::copy_n(part.totals, part.rows, elements_of<T>(out) + part.first_row);
      dots_[part.window] = dot(elements_of<T>(x) + part.first_row, part.totals, part.rows);
    });
    return std::accumulate(dots_.begin(), dots_.end(), 0.0);
  }

 private:
  std::int64_t products_ = 0;
  std::optional<RowSlices<T>> slices_;
  HostVector<double> dots_;  // one for each window, so that the threads don't decide the order
};

template <class Base, template <class> class Sliced, class Plain>
std::unique_ptr<Base> make_operator(const MatrixView& a) {
  if (a.pattern.nnz == 0) return std::make_unique<Plain>(a);
  if (a.values.dtype == DType::float32) return std::make_unique<Sliced<float>>(a);
  if (a.values.dtype == DType::float64) return std::make_unique<Sliced<double>>(a);
  return std::make_unique<Plain>(a);
}

}  // namespace

std::unique_ptr<const FrozenOperator> CpuBackend::frozen_operator(const MatrixView& a) const {
  return make_operator<FrozenOperator, SlicedFrozen, FusedFrozen>(a);
}

std::unique_ptr<KrylovOperator> CpuBackend::krylov_operator(const MatrixView& a) const {
  return make_operator<KrylovOperator, SlicedKrylov, CsrOperator>(a);
}

}  // namespace spgrad::detail::cpu
