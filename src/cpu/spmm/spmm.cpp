// Sparse × dense: carries out a strategy, and shares out the work.
#include <algorithm>

#include "src/cpu/cpu_kernels.hpp"
#include "src/cpu/spmm/columns.hpp"
#include "src/cpu/spmm/last_strategy.hpp"
#include "src/cpu/spmm/long_sums.hpp"
#include "src/cpu/spmm/row_blocks.hpp"
#include "src/cpu/spmm/strategy.hpp"
#include "src/cpu/staged.hpp"

namespace spgrad::detail::cpu {
namespace {

constexpr std::int64_t band = 64;  // rows of a panel that stay in L1 while items fill them
constexpr std::int64_t min_staged_rows = 32;  // so that they transpose in whole vectors

// The dense operands hold S, and the values and all arithmetic are T. They differ for half types.
template <class S, class T = Math<S>>
class Product {
 public:
  Product(const Strategy& strategy, const SpmmProblem& problem)
      : kernels_(micro_kernels<T>()),
        strategy_(strategy),
        pattern_(problem.pattern),
        blocks_(RowBlocks::of(pattern_)),
        values_(problem.values),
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
    const std::int64_t tile_size =
        strategy_.stages_y ? (min_staged_rows + RowBlocks::max_rows) * strategy_.tile_stride : 0;
    const bool shares_panel = threads >= strategy_.threads_to_share;
    const Scratch panels(panel_size * (shares_panel ? 1 : threads), sizeof(T));
    const Scratch tiles(tile_size * threads, sizeof(T));

    const bool packs_privately = strategy_.packs_x && !shares_panel;
    const auto run_passes = [&](std::int64_t base, std::int64_t count) {
      // A thread that took over another's work would have to pack that panel again.
      const int pieces = packs_privately ? 1 : pieces_for(cost, threads);
      parallel_balanced(threads, pieces, [&](int thread, int part) {
        const Rows<T> panel{panels.data<T>() + (packs_privately ? thread * panel_size : 0), stride};
        const Rows<T> tile{tiles.data<T>() + thread * tile_size, strategy_.tile_stride};
        blocks_.for_each_run(count, part, threads * pieces,
                             [&](std::int64_t pass, std::int64_t first, std::int64_t last) {
                               if (packs_privately) pack(panel, base + pass, 0, pattern_.cols);
                               run_blocks(base + pass, first, last, panel, tile);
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
                  Rows<T> tile) const {
    const Panel at = panel_of(pass);
    const T* values = &values_.at<T>(at.group, 0, 0);
    Rows<const T> x{panel.data, panel.stride};
    if constexpr (!converts) {
      if (!strategy_.packs_x) x = x_.rows_at(at.group, 0, at.col);
    }
    const auto kernel =
        has_wider_total_v<T> && blocks_.has_long_rows() ? spmm_any_rows<T> : kernels_.spmm;
    std::int64_t staged = 0;
    for (std::int64_t index = first; index < last; ++index) {
      const RowBlock block = blocks_.block(pattern_, index);
      Rows<T> y{tile[staged], tile.stride};
      if constexpr (!converts) {
        if (!strategy_.stages_y) y = y_.rows_at(at.group, block.first_row, at.col);
      }
      kernel(y, block, values, x, at.width, strategy_.traffic);
      if (epilogue_) kernels_.finish(y, block.count, at.width, epilogue_, block.first_row);
      if (!strategy_.stages_y) continue;
      staged += block.count;
      if (staged < min_staged_rows && index + 1 < last) continue;
      unpack(tile, at, block.first_row + block.count - staged, staged);
      staged = 0;
    }
  }

  void pack(Rows<T> panel, std::int64_t pass, std::int64_t begin, std::int64_t end) const {
    const Panel at = panel_of(pass);
    for (std::int64_t row = begin; row < end; row += band) {
      const std::int64_t rows = std::min(band, end - row);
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
    alignas(cache_line) T tight[band * max_padded_lines * cache_line / sizeof(T)];
    const bool is_padded = out.stride != width_;
    transfer<T, S>({is_padded ? tight : out.data, strategy_.interleaved_items, 1}, items,
                   rows * x_.item_width, strategy_.interleaved_items);
    if (is_padded) kernels_.copy({out.data, out.stride, 1}, {tight, width_, 1}, rows, width_);
  }

  void unpack(Rows<T> tile, const Panel& at, std::int64_t row, std::int64_t rows) const {
    if (is_interleaved(at)) {
      return transfer<S, T>(y_.flat_items(row, at.col), {tile.data, strategy_.interleaved_items, 1},
                            rows * y_.item_width, strategy_.interleaved_items);
    }
    y_.for_each_piece(at.group, row, at.col, at.width,
                      [&](Strided2d<S> piece, std::int64_t col, std::int64_t cols) {
                        transfer<S, T>(piece, {tile.data + col, tile.stride, 1}, rows, cols);
                      });
  }

  const MicroKernels<T>& kernels_;
  const Strategy& strategy_;
  const CsrView& pattern_;
  const RowBlocks& blocks_;
  const Matrices& values_;
  const Epilogue& epilogue_;
  Columns<const S> x_;
  Columns<S> y_;
  std::int64_t groups_, width_, panels_;
};

void run_tiny(const SpmmProblem& p) {
  last_strategy = {"rows", "tiny"};
  visit_dtype_where<is_full_width>(p.out.dtype, [&]<class T>(T) {
    const RowBlock all{0, p.pattern.rows, p.pattern.offsets, p.pattern.columns, p.pattern.nnz - 1};
    micro_kernels<T>().spmm({&p.out.at<T>(0, 0, 0), p.out.row_stride}, all,
                            &p.values.at<T>(0, 0, 0), {&p.x.at<T>(0, 0, 0), p.x.row_stride},
                            p.x.cols, {});
  });
}

void choose_and_run(const SpmmProblem& given) {
  const auto& [out, pattern, values, x, epilogue] = given;
  if (pattern.nnz == 0) {
    fill_with_zeros(out);
    return run_epilogue(cpu_backend(), out, epilogue);
  }
  if (is_tiny(given)) return run_tiny(given);

  const Staged entries(values, math_dtype(values.dtype),
                       is_half(values.dtype) || !values.has_contiguous_rows());
  const SpmmProblem problem{out, pattern, entries.load(), x, epilogue};
  const std::int64_t lanes =
      visit_dtype(out.dtype, []<class S>(S) { return micro_kernels<Math<S>>().lanes; });
  const SpmmTraits traits{RowBlocks::of(pattern).is_local(), lanes, cache_sizes()};
  const Route route = choose_route(problem, traits);
  last_strategy = {"rows", name(route)};
  run_strategy(plan_route(route, problem, traits), problem);
}

}  // namespace

void run_strategy(const Strategy& strategy, const SpmmProblem& problem) {
  visit_dtype(problem.out.dtype, [&]<class S>(S) { Product<S>(strategy, problem).run(); });
}

void spmm(const Matrices& out, const CsrView& pattern, const Matrices& values, const Matrices& x,
          const Epilogue& epilogue) {
  if (out.batch == 0 || out.rows == 0 || out.cols == 0) return;
  const SpmmProblem problem{out, pattern, values, x, epilogue};
  if (!widens_operands(problem)) return choose_and_run(problem);

  const auto along_memory = [](const Matrices& m, const Matrices& like) {
    return like.has_contiguous_rows() ? m : m.transposed();
  };
  const Staged wide_out(along_memory(out, out), DType::float32);
  const Staged wide_x(along_memory(x, x), DType::float32);
  choose_and_run({along_memory(wide_out.matrices(), out), pattern, values,
                  along_memory(wide_x.load(), x), epilogue});
  wide_out.store();
}

}  // namespace spgrad::detail::cpu
