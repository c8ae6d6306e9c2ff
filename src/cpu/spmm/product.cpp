#include "src/cpu/spmm/product.hpp"

#include <algorithm>

#include "src/core/scratch.hpp"
#include "src/cpu/spmm/columns.hpp"
#include "src/cpu/spmm/last_strategy.hpp"

namespace spgrad::detail::cpu {
namespace {

// The dense operands hold S, and all arithmetic is in T. They differ for half types.
template <class S, class T = Math<S>>
class Product {
 public:
  Product(const Strategy& strategy, const SpmmProblem& problem, const BlockFormat<T>& matrix)
      : kernels_(sparse_kernels<T>()),
        strategy_(strategy),
        pattern_(problem.pattern),
        matrix_(matrix),
        blocks_(matrix.partition()),
        epilogue_(problem.epilogue),
        x_(problem.x, strategy.folds),
        y_(problem.out, strategy.folds),
        groups_(strategy.folds ? 1 : problem.out.batch),
        width_(strategy.panel_width),
        panels_(width_ == x_.count ? 1 : ceil_div(x_.count, width_)) {}

  void run() const {
    const std::int64_t passes = groups_ * panels_;
    const double vectors = static_cast<double>(x_.count) / static_cast<double>(kernels_.lanes);
    const double cost = static_cast<double>(groups_ * blocks_.work()) * (1 + vectors);
    const int threads = threads_for(cost);

    // All scratch is taken here, so that running out of memory leaves the output untouched.
    const std::int64_t stride = strategy_.panel_stride;
    const std::int64_t panel_size = strategy_.packs_x ? round_up(pattern_.cols, 16) * stride : 0;
    const std::int64_t stage_size =
        strategy_.stages_y
            ? (strategy_.staged_rows + RowPartition::max_rows) * strategy_.stage_stride
            : 0;
    const bool shares_panel = threads >= strategy_.threads_to_share;
    const Scratch panels(panel_size * (shares_panel ? 1 : threads), sizeof(T));
    const std::int64_t own_size = stage_size + round_up(matrix_.scratch_size(), 16);
    const Scratch own(own_size * threads, sizeof(T));

    const bool packs_privately = strategy_.packs_x && !shares_panel;
    const bool preloads = strategy_.preloads_x && passes >= threads;
    const auto run_passes = [&](std::int64_t base, std::int64_t count) {
      // A thread that took over another's work would have to pack that panel again.
      const int pieces = packs_privately ? 1 : pieces_for(cost, threads);
      parallel_balanced(threads, pieces, [&](int thread, int part) {
        const Rows<T> panel{panels.data<T>() + (packs_privately ? thread * panel_size : 0), stride};
        const Rows<T> stage{own.data<T>() + thread * own_size, strategy_.stage_stride};
        blocks_.for_each_run(count, part, threads * pieces,
                             [&](std::int64_t pass, std::int64_t first, std::int64_t last) {
                               // A thread that goes on with a pass has its x already.
                               const bool starts_pass = first == 0 || part % pieces == 0;
                               if (preloads && starts_pass) preload(base + pass);
                               if (packs_privately) pack(panel, base + pass, 0, pattern_.cols);
                               run_blocks(base + pass, first, last, panel, stage,
                                          stage.data + stage_size);
                             });
      });
    };
    if (!shares_panel) return run_passes(0, passes);
    for (std::int64_t pass = 0; pass < passes; ++pass) {
      parallel_for(pattern_.cols, static_cast<double>(width_),
                   [&](std::int64_t begin, std::int64_t end) {
                     pack({panels.data<T>(), stride}, pass, begin, end);
                   });
      run_passes(pass, 1);
    }
  }

 private:
  static constexpr bool converts = !std::is_same_v<S, T>;

  // What one pass over the matrix computes.
  struct Panel {
    std::int64_t group, col, width;
  };

  Panel panel_of(std::int64_t pass) const {
    if (panels_ == 1) return {pass, 0, width_};
    const std::int64_t col = pass % panels_ * width_;
    return {pass / panels_, col, std::min(width_, x_.count - col)};
  }

  bool is_interleaved(const Panel& at) const {
    return strategy_.interleaved_items > 0 && at.width == width_;
  }

  void run_blocks(std::int64_t pass, std::int64_t first, std::int64_t last, Rows<T> panel,
                  Rows<T> stage, T* scratch) const {
    const Panel at = panel_of(pass);
    Rows<const T> x{panel.data, panel.stride};
    if constexpr (!converts) {
      if (!strategy_.packs_x) x = x_.rows_at(at.group, 0, at.col);
    }
    std::int64_t staged = 0;
    for (std::int64_t index = first; index < last; ++index) {
      const std::int64_t first_row = blocks_.first_row(index);
      const std::int64_t rows = blocks_.rows(index);
      Rows<T> y{stage[staged], stage.stride};
      if constexpr (!converts) {
        if (!strategy_.stages_y) y = y_.rows_at(at.group, first_row, at.col);
      }
      matrix_.multiply({at.group, index, y, x, at.width, strategy_.traffic, scratch});
      if (epilogue_) kernels_.finish(y, rows, at.width, epilogue_, first_row);
      if (!strategy_.stages_y) continue;
      staged += rows;
      if (staged < strategy_.staged_rows && index + 1 < last) continue;
      unpack(stage, at, first_row + rows - staged, staged);
      staged = 0;
    }
  }

  void preload(std::int64_t pass) const {
    constexpr std::int64_t line = cache_line / sizeof(S);
    const Panel at = panel_of(pass);
    const Rows<const S> x = x_.rows_at(at.group, 0, at.col);
    for (std::int64_t row = 0; row < pattern_.cols; ++row) {
      for (std::int64_t col = 0; col < at.width; col += line) {
        // Unlike a prefetch, a read can't be dropped.
        [[maybe_unused]] const char byte = *reinterpret_cast<const volatile char*>(x[row] + col);
      }
    }
  }

  void pack(Rows<T> panel, std::int64_t pass, std::int64_t begin, std::int64_t end) const {
    const Panel at = panel_of(pass);
    for (std::int64_t row = begin; row < end; row += strategy_.packed_rows) {
      const std::int64_t rows = std::min(strategy_.packed_rows, end - row);
      if (is_interleaved(at)) {
        interleave({panel[row], panel.stride}, x_.flat_items(row, at.col), rows);
        continue;
      }
      x_.for_each_piece(at.group, row, at.col, at.width,
                        [&](Strided2d<const S> piece, std::int64_t col, std::int64_t cols) {
                          transfer<T, S>({panel[row] + col, panel.stride, 1}, piece, rows, cols);
                        });
    }
  }

  void interleave(Rows<T> out, Strided2d<const S> items, std::int64_t rows) const {
    alignas(cache_line) T tight[band_rows * max_padded_lines * cache_line / sizeof(T)];
    const bool is_padded = out.stride != width_;
    transfer<T, S>({is_padded ? tight : out.data, strategy_.interleaved_items, 1}, items,
                   rows * x_.item_width, strategy_.interleaved_items);
    if (is_padded) transfer<T, T>({out.data, out.stride, 1}, {tight, width_, 1}, rows, width_);
  }

  void unpack(Rows<T> stage, const Panel& at, std::int64_t row, std::int64_t rows) const {
    if (is_interleaved(at)) {
      return transfer<S, T>(y_.flat_items(row, at.col),
                            {stage.data, strategy_.interleaved_items, 1}, rows * y_.item_width,
                            strategy_.interleaved_items);
    }
    y_.for_each_piece(at.group, row, at.col, at.width,
                      [&](Strided2d<S> piece, std::int64_t col, std::int64_t cols) {
                        transfer<S, T>(piece, {stage.data + col, stage.stride, 1}, rows, cols);
                      });
  }

  const SparseKernels<T>& kernels_;
  const Strategy& strategy_;
  const CsrView& pattern_;
  const BlockFormat<T>& matrix_;
  const RowPartition& blocks_;
  const Epilogue& epilogue_;
  Columns<const S> x_;
  Columns<S> y_;
  std::int64_t groups_, width_, panels_;
};

}  // namespace

template <class T>
void run_product(const Strategy& strategy, const SpmmProblem& problem,
                 const BlockFormat<T>& matrix) {
  last_strategy = {name(strategy.format), name(strategy.route)};
  if constexpr (std::is_same_v<T, float>) {
    const DType dtype = problem.out.dtype;
    if (dtype == DType::float16) return Product<Float16>(strategy, problem, matrix).run();
    if (dtype == DType::bfloat16) return Product<BFloat16>(strategy, problem, matrix).run();
  }
  Product<T>(strategy, problem, matrix).run();
}

template void run_product(const Strategy&, const SpmmProblem&, const BlockFormat<float>&);
template void run_product(const Strategy&, const SpmmProblem&, const BlockFormat<double>&);
template void run_product(const Strategy&, const SpmmProblem&, const BlockFormat<Complex64>&);
template void run_product(const Strategy&, const SpmmProblem&, const BlockFormat<Complex128>&);
template void run_product(const Strategy&, const SpmmProblem&, const BlockFormat<Int32>&);
template void run_product(const Strategy&, const SpmmProblem&, const BlockFormat<Int64>&);

SpmmTraits traits_of(const PatternStatistics& pattern, DType dtype) {
  const auto lanes = []<class S>(S) { return sparse_kernels<Math<S>>().lanes; };
  return {pattern, visit_dtype(dtype, lanes), cache_sizes()};
}

}  // namespace spgrad::detail::cpu
