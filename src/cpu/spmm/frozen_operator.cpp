// The CPU's frozen matrices. A real one has row slices for one vector and tiles for more, and keeps
// its CSR only where that is faster still. Each applies the epilogue to results still in cache.
#include <optional>

#include "src/cpu/cpu_kernels.hpp"
#include "src/cpu/spmm/csr_format.hpp"
#include "src/cpu/spmm/last_strategy.hpp"
#include "src/cpu/spmm/packed_tiles.hpp"
#include "src/cpu/spmm/row_slices.hpp"

namespace spgrad::detail::cpu {
namespace {

// A layer with 70% zeros must take less memory than a dense one. Smaller matrices aren't layers.
bool breaks_memory_promise(const CsrView& pattern, std::size_t element, std::size_t bytes) {
  const auto elements = static_cast<double>(pattern.rows * pattern.cols);
  const double dense_bytes = elements * static_cast<double>(element);
  // With room for a pruning that is a little off, and for the handles.
  return dense_bytes >= 65536 && static_cast<double>(pattern.nnz) <= 0.305 * elements &&
         static_cast<double>(bytes) >= 0.98 * dense_bytes;
}

class CsrFrozen : public FrozenOperator {
 public:
  using FrozenOperator::FrozenOperator;

  void apply(const Matrices& out, const Matrices& x, const Epilogue& epilogue) const override {
    spmm(out, a_.pattern, a_.values_for(out.batch), x, epilogue);
  }
};

template <class S, class T = Math<S>>
class PackedFrozen final : public CsrFrozen {
 public:
  explicit PackedFrozen(const MatrixView& a)
      : CsrFrozen(a), statistics_(sample_statistics(a.pattern)) {
    const CsrView& pattern = a.pattern;
    const auto* values = reinterpret_cast<const S*>(a.values.data);
    if (RowSlices<S>::can_hold(pattern)) {
      slices_.emplace(pattern, values, max_window_bytes(pattern, a.values.dtype, cache_sizes()));
    }
    if (is_tiny(pattern) || is_hypersparse(pattern.rows, pattern.nnz) ||
        !PackedTiles<S>::can_hold(pattern))
      return;
    const TileLayout layout = choose_tile_layout(pattern);
    is_banded_ = layout.band_width > 0;
    tiles_.emplace(pattern, values, layout);
    keeps_rows_ = keeps_rows(layout, tiles_->loads_saved_per_tile());
    // Tiles can take one vector too, if more slowly.
    if (slices_ && breaks_memory_promise(pattern, sizeof(S), tiles_->bytes() + slices_->bytes()))
      slices_.reset();
    if (keeps_rows_) return;
    a_.pattern = {pattern.rows, pattern.cols, pattern.nnz, nullptr, nullptr, nullptr};
    a_.values.data = nullptr;
  }

  void apply(const Matrices& out, const Matrices& x, const Epilogue& epilogue) const override {
    if (out.batch * out.cols == 1 && slices_) return apply_to_vector(out, x, epilogue);
    if (!tiles_) return CsrFrozen::apply(out, x, epilogue);
    const auto run = [&](const SpmmProblem& problem) {
      SpmmTraits traits = traits_of(statistics_, problem.out.dtype);
      traits.is_packed = true;
      traits.is_banded = is_banded_;
      const Strategy strategy = choose_strategy(problem, traits);
      if (keeps_rows_ && prefers_rows(strategy, traits))
        return CsrFrozen::apply(problem.out, problem.x, epilogue);
      run_product(strategy, problem, *tiles_);
    };
    with_operands_widened({out, a_.pattern, a_.values_for(out.batch), x, epilogue}, run);
  }

  bool borrows_matrix() const override { return keeps_rows_; }

  void unpack(std::int64_t* offsets, std::int32_t* columns, std::byte* values) const override {
    if (tiles_) tiles_->unpack(offsets, columns, reinterpret_cast<S*>(values));
  }

 private:
  void apply_to_vector(const Matrices& out, const Matrices& x, const Epilogue& epilogue) const {
    last_strategy = {slices_->is_mostly_windows() ? "windows" : "slices"};
    const auto finish = sparse_kernels<T>().finish;
    const Staged result(out, dtype_of<T>(), is_half(out.dtype));
    const Matrices& y = result.matrices();
    const Staged column(x, dtype_of<T>(),
                        is_half(x.dtype) || !x.transposed().has_contiguous_rows());
    slices_->spmv(reinterpret_cast<const T*>(column.load().data), [&](const auto& part) {
      if (epilogue) finish({part.totals, 1}, part.rows, 1, epilogue, part.first_row);
      transfer<T, T>({&y.at<T>(0, part.first_row, 0), 0, y.row_stride}, {part.totals, 0, 1}, 1,
                     part.rows);
    });
    result.store();
  }

  PatternStatistics statistics_;
  bool is_banded_ = false;
  bool keeps_rows_ = true;
  std::optional<RowSlices<S>> slices_;
  std::optional<PackedTiles<S>> tiles_;
};

}  // namespace

std::unique_ptr<const FrozenOperator> CpuBackend::frozen_operator(const MatrixView& a) const {
  std::unique_ptr<const FrozenOperator> frozen;
  if (a.pattern.nnz > 0 && is_real_floating(a.values.dtype)) {
    visit_dtype_where<is_real_floating>(
        a.values.dtype, [&]<class S>(S) { frozen = std::make_unique<PackedFrozen<S>>(a); });
  } else {
    frozen = std::make_unique<CsrFrozen>(a);
  }
  if (frozen->borrows_matrix()) RowBlocks::of(a.pattern);  // now, rather than in the first request
  return frozen;
}

}  // namespace spgrad::detail::cpu
