// Sparse × dense: decides how the dense operands meet the micro-kernel, and shares out the work.
//
// The columns of x are cut into panels, each multiplied in one pass over the matrix. Narrow items
// of a batch are folded side by side into such panels, so that the matrix is read once for many.
// An operand whose panel doesn't have contiguous rows goes through scratch memory that does.
#include <algorithm>
#include <bit>

#include "src/cpu/caches.hpp"
#include "src/cpu/cpu_kernels.hpp"
#include "src/cpu/spmm/columns.hpp"
#include "src/cpu/spmm/long_sums.hpp"
#include "src/cpu/spmm/row_blocks.hpp"
#include "src/cpu/staged.hpp"

namespace spgrad::detail::cpu {
namespace {

constexpr std::int64_t max_panel_vectors = 8;
constexpr std::int64_t band = 64;  // rows of a panel that stay in L1 while items fill them
constexpr std::int64_t min_staged_rows = 32;  // so that they transpose in whole vectors
constexpr std::int64_t min_shared_panel = 128 << 10;
constexpr std::int64_t max_private_panels = 16 << 20;

// The dense operands hold S, and the values and all arithmetic are T. They differ for half types.
template <class S, class T = Math<S>>
class Product {
 public:
  Product(const Matrices& out, const CsrView& pattern, const Matrices& values, const Matrices& x,
          const Epilogue& epilogue)
      : kernels_(micro_kernels<T>()),
        pattern_(pattern),
        blocks_(RowBlocks::of(pattern)),
        values_(values),
        epilogue_(epilogue),
        folded_(should_fold(out, x)),
        groups_(folded_ ? 1 : out.batch),
        x_(x, folded_),
        y_(out, folded_),
        packs_x_(converts || !x_.has_contiguous_rows() || packing_pays()),
        stages_y_(converts || !y_.has_contiguous_rows()),
        interleaved_items_(items_to_interleave()),
        width_(choose_width()),
        panels_(width_ == x_.count ? 1 : ceil_div(x_.count, width_)),
        traffic_(choose_traffic()) {}

  void run() const {
    const std::int64_t passes = groups_ * panels_;
    const double vectors = static_cast<double>(x_.count) / static_cast<double>(kernels_.lanes);
    const double cost = static_cast<double>(groups_ * blocks_.work()) * (1 + vectors);
    const int threads = threads_for(cost);

    // All scratch is taken here, so that running out of memory leaves the output untouched.
    const std::int64_t stride = panel_stride();
    const std::int64_t panel_size = packs_x_ ? round_up(pattern_.cols, 16) * stride : 0;
    const std::int64_t tile_size =
        stages_y_ ? (min_staged_rows + RowBlocks::max_rows) * tile_stride() : 0;
    // A thread packs panels for itself, in its own cache, unless that repeats too much.
    const bool shares_panel =
        threads > 1 && (passes == 1 ? bytes(panel_size) >= min_shared_panel
                                    : bytes(panel_size) * threads > max_private_panels);
    const Scratch panels(panel_size * (shares_panel ? 1 : threads), sizeof(T));
    const Scratch tiles(tile_size * threads, sizeof(T));

    const bool packs_privately = packs_x_ && !shares_panel;
    const auto run_passes = [&](std::int64_t base, std::int64_t count) {
      // A thread that took over another's work would have to pack that panel again.
      const int pieces = packs_privately ? 1 : pieces_for(cost, threads);
      parallel_balanced(threads, pieces, [&](int thread, int part) {
        const Rows<T> panel{panels.data<T>() + (packs_privately ? thread * panel_size : 0), stride};
        const Rows<T> tile{tiles.data<T>() + thread * tile_size, tile_stride()};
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

  static std::int64_t bytes(std::int64_t count) { return count * std::int64_t{sizeof(T)}; }
  std::int64_t widest_panel() const { return max_panel_vectors * kernels_.lanes; }

  bool has_line_vectors() const { return bytes(kernels_.lanes) == cache_line; }
  // Whether each row of x is read that often, on average.
  bool is_read(std::int64_t times) const { return pattern_.nnz >= times * pattern_.cols; }

  Panel panel_of(std::int64_t pass) const {
    if (panels_ == 1) return {pass, 0, width_};
    const std::int64_t col = pass % panels_ * width_;
    return {pass / panels_, col, std::min(width_, x_.count - col)};
  }

  bool should_fold(const Matrices& out, const Matrices& x) const {
    if (out.batch == 1 || !values_.is_shared()) return false;
    if (!x.has_contiguous_rows() || !out.has_contiguous_rows()) return true;
    if (x.cols >= widest_panel() / 2 || bytes(x.cols) >= 2 * cache_line) return false;
    if (bytes(x.cols) < cache_line / 2) return true;
    // Wider items gain less, so the copies in and out need long rows to repay them.
    const std::int64_t row_length = bytes(x.cols) < cache_line ? 12 : 40;
    return 2 * pattern_.nnz >= row_length * (pattern_.rows + pattern_.cols);
  }

  // The bytes of x that a pass can go on rereading cheaply.
  static std::int64_t panel_budget() {
    const CacheSizes& cache = cache_sizes();
    return cache.leans_on_second_level() ? cache.second_level * 6 / 10 : std::int64_t{2} << 20;
  }

  // A packed panel is compact and aligned. That repays the copy if it is read often.
  bool packing_pays() const {
    if (!cache_sizes().leans_on_second_level()) {
      return x_.count > widest_panel() && is_read(48) && !blocks_.is_local() &&
             bytes(pattern_.cols * widest_panel()) <= panel_budget();
    }
    if (bytes(x_.count) <= cache_line / 2) return false;
    if (bytes(x_.first.row_stride) % cache_line != 0 && is_read(32)) return true;
    if (bytes(x_.count) <= 2 * cache_line) return false;
    return is_read(20) && !blocks_.is_local() && bytes(pattern_.cols * x_.count) > panel_budget() &&
           pattern_.cols * 2 * cache_line <= panel_budget();
  }

  std::int64_t panel_width() const {
    const std::int64_t fit = panel_budget() / bytes(pattern_.cols * kernels_.lanes);
    const std::int64_t widest =
        std::clamp<std::int64_t>(fit, 2, max_panel_vectors) * kernels_.lanes;
    if (x_.count <= widest + kernels_.lanes && x_.count <= widest_panel()) return x_.count;
    return round_up(ceil_div(x_.count, ceil_div(x_.count, widest)), kernels_.lanes);
  }

  // The columns of a panel may lie in any order. If they take turns among the items, packing is a
  // plain transposition in whole vectors, however narrow an item is.
  std::int64_t items_to_interleave() const {
    if (converts || !folded_ || !has_line_vectors() || bytes(x_.item_width) >= cache_line / 2 ||
        !x_.has_contiguous_items() || !y_.has_contiguous_items()) {
      return 0;
    }
    const std::int64_t batch = x_.count / x_.item_width;
    const std::int64_t fit = std::min(panel_width() * 5 / 4, widest_panel()) / x_.item_width;
    const auto items =
        static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(std::min(batch, fit)));
    return batch % items == 0 || batch > 4 * items ? items : 0;
  }

  std::int64_t choose_width() const {
    if (interleaved_items_ > 0) return interleaved_items_ * x_.item_width;
    return packs_x_ || stages_y_ ? panel_width() : x_.count;
  }

  bool is_interleaved(const Panel& at) const {
    return interleaved_items_ > 0 && at.width == width_;
  }

  // Whole vectors, unless they are cache lines and the padding would be much of the row.
  std::int64_t tile_stride() const {
    if (width_ < kernels_.lanes || interleaved_items_ > 0) return width_;
    const bool is_tight = has_line_vectors() && width_ < 2 * kernels_.lanes;
    return round_up(width_, is_tight ? kernels_.lanes / 4 : kernels_.lanes);
  }

  // Even much padding is repaid if no load of a row that is read often straddles two lines.
  std::int64_t panel_stride() const {
    const bool is_padded = has_line_vectors() && is_read(12) && bytes(width_) > cache_line / 2 &&
                           bytes(width_) < max_padded_lines * cache_line;
    return is_padded ? round_up(width_, kernels_.lanes) : tile_stride();
  }

  Traffic choose_traffic() const {
    const CacheSizes& cache = cache_sizes();
    // Half, because the matrix and other cores have their share of it.
    const bool from_memory =
        bytes(groups_ * x_.count * (pattern_.rows + pattern_.cols)) > cache.last_level / 2;
    // A long row is a loop so tight that the CPU doesn't look past L2's latency by itself.
    const bool long_rows = pattern_.nnz >= 32 * pattern_.rows;
    std::int64_t x_limit = long_rows ? cache.second_level / 4 : cache.second_level * 3 / 2;
    if (cache.leans_on_second_level()) x_limit = 6 * cache.second_level;  // they look further ahead
    const bool x_misses = bytes(pattern_.cols * width_) >= x_limit || (from_memory && !packs_x_);
    return {.prefetch_x = x_misses && !blocks_.is_local(),
            .stream_y = from_memory && !stages_y_ && !epilogue_};
  }

  void run_blocks(std::int64_t pass, std::int64_t first, std::int64_t last, Rows<T> panel,
                  Rows<T> tile) const {
    const Panel at = panel_of(pass);
    const T* values = &values_.at<T>(at.group, 0, 0);
    Rows<const T> x{panel.data, panel.stride};
    if constexpr (!converts) {
      if (!packs_x_) x = x_.rows_at(at.group, 0, at.col);
    }
    const auto multiply =
        has_wider_total_v<T> && blocks_.has_long_rows() ? multiply_any_rows<T> : kernels_.multiply;
    std::int64_t staged = 0;
    for (std::int64_t index = first; index < last; ++index) {
      const RowBlock block = blocks_.block(pattern_, index);
      Rows<T> y{tile[staged], tile.stride};
      if constexpr (!converts) {
        if (!stages_y_) y = y_.rows_at(at.group, block.first_row, at.col);
      }
      multiply(y, block, values, x, at.width, traffic_);
      if (epilogue_) kernels_.finish(y, block.count, at.width, epilogue_.from<T>(block.first_row));
      if (!stages_y_) continue;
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
    transfer<T, S>({is_padded ? tight : out.data, interleaved_items_, 1}, items,
                   rows * x_.item_width, interleaved_items_);
    if (is_padded) kernels_.copy({out.data, out.stride, 1}, {tight, width_, 1}, rows, width_);
  }

  void unpack(Rows<T> tile, const Panel& at, std::int64_t row, std::int64_t rows) const {
    if (is_interleaved(at)) {
      return transfer<S, T>(y_.flat_items(row, at.col), {tile.data, interleaved_items_, 1},
                            rows * y_.item_width, interleaved_items_);
    }
    y_.for_each_piece(at.group, row, at.col, at.width,
                      [&](Strided2d<S> piece, std::int64_t col, std::int64_t cols) {
                        transfer<S, T>(piece, {tile.data + col, tile.stride, 1}, rows, cols);
                      });
  }

  const MicroKernels<T>& kernels_;
  const CsrView& pattern_;
  const RowBlocks& blocks_;
  const Matrices& values_;
  const Epilogue& epilogue_;
  bool folded_;
  std::int64_t groups_;
  Columns<const S> x_;
  Columns<S> y_;
  bool packs_x_, stages_y_;
  std::int64_t interleaved_items_, width_, panels_;
  Traffic traffic_;
};

// For a product that takes less time than deciding how to run it would.
bool multiply_if_small(const Matrices& out, const CsrView& pattern, const Matrices& values,
                       const Matrices& x) {
  constexpr std::int64_t most = 1024;
  if (is_half(values.dtype) || is_half(out.dtype) || out.batch > 1 ||
      pattern.rows + pattern.nnz > most || x.cols > 32 || !out.has_contiguous_rows() ||
      !x.has_contiguous_rows() || !values.has_contiguous_rows()) {
    return false;
  }
  visit_dtype_where<is_full_width>(out.dtype, [&]<class T>(T) {
    micro_kernels<T>().multiply(
        {&out.at<T>(0, 0, 0), out.row_stride},
        {0, pattern.rows, pattern.offsets, pattern.columns, pattern.nnz - 1},
        &values.at<T>(0, 0, 0), {&x.at<T>(0, 0, 0), x.row_stride}, x.cols, {});
  });
  return true;
}

// Converts whole operands, each in its own memory order.
void multiply_widened(const Matrices& out, const CsrView& pattern, const Matrices& values,
                      const Matrices& x, const Epilogue& epilogue) {
  const auto along_memory = [](const Matrices& m, const Matrices& like) {
    return like.has_contiguous_rows() ? m : m.transposed();
  };
  const Staged wide_out(along_memory(out, out), DType::float32);
  const Staged wide_x(along_memory(x, x), DType::float32);
  spmm(along_memory(wide_out.matrices(), out), pattern, values, along_memory(wide_x.load(), x),
       epilogue);
  wide_out.store();
}

// The product of a matrix without entries.
void finish_zeros(const Matrices& out, const Epilogue& epilogue) {
  fill_with_zeros(out);
  const View y = as_view(out);
  const View bias{const_cast<std::byte*>(epilogue.bias), out.dtype, y.shape, {0, 1, 0}};
  if (bias.data != nullptr) elementwise({Op::add}, y, y, bias);
  if (epilogue.relu) elementwise({Op::relu}, y, y, y);
}

}  // namespace

void spmm(const Matrices& out, const CsrView& pattern, const Matrices& values, const Matrices& x,
          const Epilogue& epilogue) {
  if (out.batch == 0 || out.rows == 0 || out.cols == 0) return;
  // Half types are converted as they are packed, but only along contiguous rows.
  if (is_half(out.dtype) &&
      (pattern.nnz == 0 || x.cols < 4 || !x.has_contiguous_rows() || !out.has_contiguous_rows())) {
    return multiply_widened(out, pattern, values, x, epilogue);
  }
  if (pattern.nnz == 0) return finish_zeros(out, epilogue);
  if (!epilogue && multiply_if_small(out, pattern, values, x)) return;
  const Staged entries(values, math_dtype(values.dtype),
                       is_half(values.dtype) || !values.has_contiguous_rows());
  visit_dtype(out.dtype,
              [&]<class S>(S) { Product<S>(out, pattern, entries.load(), x, epilogue).run(); });
}

}  // namespace spgrad::detail::cpu
