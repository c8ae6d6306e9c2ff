// Sparse × dense: decides how the dense operands meet the micro-kernel, and shares out the work.
//
// The columns of x are cut into panels, each multiplied in one pass over the matrix. Narrow items
// of a batch are folded side by side into such panels, so that the matrix is read once for many.
// An operand whose panel doesn't have contiguous rows goes through scratch memory that does.
#include <algorithm>

#include "src/cpu/kernels.hpp"
#include "src/cpu/row_blocks.hpp"
#include "src/cpu/scratch.hpp"

namespace spgrad::detail::cpu {
namespace {

constexpr std::int64_t panel_vectors = 8;
constexpr std::int64_t max_panel_bytes = std::int64_t{16} << 20;

// A dense operand seen as groups of columns. Each group is multiplied by one set of values, and
// its columns come from one or more items.
template <class T>
struct Columns {
  Columns(const Matrices& m, bool folded)
      : first{reinterpret_cast<T*>(m.data), m.row_stride, m.cols == 1 ? 1 : m.col_stride},
        count(folded ? m.batch * m.cols : m.cols),
        item_width(m.cols),
        item_stride(m.batch_stride) {
    if (!folded) return;
    if (m.cols == 1) first.col_stride = m.batch_stride;
    if (m.batch_stride == m.cols * first.col_stride) item_width = count;  // evenly spaced
  }

  bool has_contiguous_rows() const { return item_width == count && first.col_stride == 1; }

  Rows<T> rows_at(std::int64_t group, std::int64_t row, std::int64_t col) const {
    return {&first(row, col) + group * item_stride, first.row_stride};
  }

  // Calls body(piece, its first column in the panel, its width) for each item of a panel.
  template <class Body>
  void for_each_piece(std::int64_t group, std::int64_t row, std::int64_t col, std::int64_t width,
                      const Body& body) const {
    Strided2d<T> item = first.from(row, 0);
    std::int64_t index = group + col / item_width;
    col %= item_width;
    for (std::int64_t done = 0; done < width; col = 0, ++index) {
      const std::int64_t piece = std::min(item_width - col, width - done);
      body(Strided2d<T>{&item(0, col) + index * item_stride, item.row_stride, item.col_stride},
           done, piece);
      done += piece;
    }
  }

  Strided2d<T> first;
  std::int64_t count, item_width, item_stride;
};

template <class T>
class Product {
 public:
  Product(const Matrices& out, const CsrView& pattern, const Matrices& values, const Matrices& x)
      : kernels_(micro_kernels<T>()),
        pattern_(pattern),
        blocks_(RowBlocks::of(pattern)),
        values_(values),
        folded_(should_fold(out, x)),
        groups_(folded_ ? 1 : out.batch),
        x_(x, folded_),
        y_(out, folded_) {
    packs_x_ = !x_.has_contiguous_rows() || packing_pays();
    stages_y_ = !y_.has_contiguous_rows();
    width_ = packs_x_ || stages_y_ ? panel_width() : x_.count;
    panels_ = ceil_div(x_.count, width_);
  }

  void run() const {
    const double vectors = static_cast<double>(x_.count) / static_cast<double>(kernels_.lanes);
    const int parts = threads_for(static_cast<double>(groups_ * blocks_.work()) * (1 + vectors));
    parallel(parts, [&](int part) { run_share(part, parts); });
  }

 private:
  std::int64_t widest_panel() const { return panel_vectors * kernels_.lanes; }

  bool should_fold(const Matrices& out, const Matrices& x) const {
    if (out.batch == 1 || values_.batch_stride != 0) return false;
    return x.cols < widest_panel() / 2 || x.col_stride != 1 || out.col_stride != 1;
  }

  // A packed panel is compact and aligned, which repays the copy if its rows are read often.
  bool packing_pays() const {
    return x_.count > widest_panel() && pattern_.nnz >= 16 * pattern_.cols &&
           pattern_.cols * widest_panel() * std::int64_t{sizeof(T)} <= max_panel_bytes;
  }

  std::int64_t panel_width() const {
    const std::int64_t fits = max_panel_bytes / (pattern_.cols * std::int64_t{sizeof(T)});
    const std::int64_t vectors = std::clamp<std::int64_t>(fits / kernels_.lanes, 1, panel_vectors);
    const std::int64_t panels = ceil_div(x_.count, vectors * kernels_.lanes);
    return std::min(x_.count, ceil_div(x_.count, panels * kernels_.lanes) * kernels_.lanes);
  }

  void run_share(int part, int parts) const {
    const std::int64_t stride =
        width_ < kernels_.lanes ? width_ : ceil_div(width_, kernels_.lanes) * kernels_.lanes;
    const Scratch panel(packs_x_ ? pattern_.cols * stride : 0, sizeof(T));
    const Scratch tile(stages_y_ ? RowBlocks::max_rows * stride : 0, sizeof(T));
    blocks_.for_each_run(groups_ * panels_, part, parts,
                         [&](std::int64_t pass, std::int64_t first, std::int64_t last) {
                           run_blocks(pass / panels_, pass % panels_ * width_, first, last,
                                      {panel.data<T>(), stride}, {tile.data<T>(), stride});
                         });
  }

  void run_blocks(std::int64_t group, std::int64_t col, std::int64_t first, std::int64_t last,
                  Rows<T> panel, Rows<T> tile) const {
    const std::int64_t width = std::min(width_, x_.count - col);
    const T* values = &values_.at<T>(group, 0, 0);
    const Rows<const T> x = packs_x_ ? pack(panel, group, col, width) : x_.rows_at(group, 0, col);
    for (std::int64_t index = first; index < last; ++index) {
      const RowBlock block = blocks_.block(pattern_, index);
      if (!stages_y_) {
        kernels_.multiply(y_.rows_at(group, block.first_row, col), block, values, x, width);
        continue;
      }
      kernels_.multiply(tile, block, values, x, width);
      y_.for_each_piece(group, block.first_row, col, width,
                        [&](Strided2d<T> piece, std::int64_t at, std::int64_t cols) {
                          kernels_.copy(piece, {tile.data + at, tile.stride, 1}, block.count, cols);
                        });
    }
  }

  Rows<const T> pack(Rows<T> panel, std::int64_t group, std::int64_t col,
                     std::int64_t width) const {
    constexpr std::int64_t band = 64;  // rows of the panel that stay in L1 while items fill them
    for (std::int64_t row = 0; row < pattern_.cols; row += band) {
      const std::int64_t rows = std::min(band, pattern_.cols - row);
      x_.for_each_piece(group, row, col, width,
                        [&](Strided2d<const T> piece, std::int64_t at, std::int64_t cols) {
                          kernels_.copy({panel[row] + at, panel.stride, 1}, piece, rows, cols);
                        });
    }
    return {panel.data, panel.stride};
  }

  const MicroKernels<T>& kernels_;
  const CsrView& pattern_;
  const RowBlocks& blocks_;
  const Matrices& values_;
  bool folded_;
  std::int64_t groups_;
  Columns<const T> x_;
  Columns<T> y_;
  bool packs_x_, stages_y_;
  std::int64_t width_, panels_;
};

}  // namespace

void spmm(const Matrices& out, const CsrView& pattern, const Matrices& values, const Matrices& x) {
  if (out.batch == 0 || out.rows == 0 || out.cols == 0) return;
  if (pattern.nnz == 0) return elementwise({Op::constant}, out.view(), out.view(), out.view());
  const Staged contiguous(values, values.dtype, pattern.nnz > 1 && values.col_stride != 1);
  visit_math_dtype(out.dtype,
                   [&]<class T>(T) { Product<T>(out, pattern, contiguous.load(), x).run(); });
}

}  // namespace spgrad::detail::cpu
