// Dense × dense, on tiles of a fixed size so that the bits don't depend on the thread count.
#include <algorithm>

#include "src/core/parallel.hpp"
#include "src/core/scratch.hpp"
#include "src/cpu/cpu_kernels.hpp"
#include "src/cpu/simd/micro_kernels.hpp"

namespace spgrad::detail::cpu {
namespace {

// A tile's parts of a, b and the result stay in L2 together.
constexpr std::int64_t tile_rows = 144;
constexpr std::int64_t tile_cols = 128;
constexpr std::int64_t tile_depth = 256;

template <class T>
Strided2d<T> corner(const Matrices& m, std::int64_t item, std::int64_t row, std::int64_t col) {
  return {&m.at<T>(item, row, col), m.row_stride, m.col_stride};
}

// Whether stepping along the depth by `stride` would use so few of the cache's sets that lines are
// gone before the next rows of the tile need them.
template <class T>
bool is_scattered(std::int64_t stride, std::int64_t depth) {
  constexpr std::int64_t max_span = 64 << 10;
  return std::abs(stride) * depth * static_cast<std::int64_t>(sizeof(T)) > max_span;
}

// The operands hold S, and all arithmetic is in T. They differ for half types, which are converted
// as they are packed.
template <class S, class T = Math<S>>
class Gemm {
 public:
  Gemm(const Matrices& out, const Matrices& a, const Matrices& b)
      : out_(out),
        a_(a),
        b_(b),
        depth_(std::min(tile_depth, a.cols)),
        panel_width_(std::min(out.cols, 4 * kernels_.lanes)),
        packs_a_(converts || (out.cols > panel_width_ && is_scattered<T>(a.col_stride, depth_))),
        packs_b_(converts || !b.has_contiguous_rows() ||
                 (out.rows > 8 && is_scattered<T>(b.row_stride, depth_))),
        stages_out_(converts || !out.has_contiguous_rows()) {}

  void run() const {
    const std::int64_t down = ceil_div(out_.rows, tile_rows);
    const std::int64_t across = ceil_div(out_.cols, tile_cols);
    const double cost = static_cast<double>(std::min(tile_rows, out_.rows) + 1) *
                        static_cast<double>(std::clamp<std::int64_t>(out_.cols, 16, tile_cols)) *
                        static_cast<double>(a_.cols + 4) / static_cast<double>(2 * kernels_.lanes);
    parallel_for(out_.batch * down * across, cost, [&](std::int64_t begin, std::int64_t end) {
      const Scratch panel(packs_b_ ? depth_ * panel_width_ : 0, sizeof(T));
      const Scratch packed_a(packs_a_ ? depth_ * tile_rows : 0, sizeof(T));
      const Scratch stage(stages_out_ ? tile_rows * tile_cols : 0, sizeof(T));
      // Counted, as dividing would take as long as a small product.
      std::int64_t item = begin / across / down;
      std::int64_t top = begin / across % down * tile_rows;
      std::int64_t left = begin % across * tile_cols;
      for (std::int64_t tile = begin; tile < end; ++tile) {
        run_tile(item, top, left, {packed_a.data<T>(), panel.data<T>(), stage.data<T>()});
        if ((left += tile_cols) < out_.cols) continue;
        left = 0;
        if ((top += tile_rows) < out_.rows) continue;
        top = 0;
        ++item;
      }
    });
  }

 private:
  static constexpr bool converts = !std::is_same_v<S, T>;

  struct Buffers {
    T *a, *b, *out;
  };

  // A part of an operand, where it lies or else in `buffer`.
  static Strided2d<const T> read(Strided2d<const S> part, std::int64_t rows, std::int64_t cols,
                                 T* buffer) {
    if constexpr (!converts) {
      if (buffer == nullptr) return part;
    }
    transfer<T, S>({buffer, cols, 1}, part, rows, cols);
    return {buffer, cols, 1};
  }

  void run_tile(std::int64_t item, std::int64_t top, std::int64_t left, Buffers buffers) const {
    const std::int64_t rows = std::min(tile_rows, out_.rows - top);
    const std::int64_t cols = std::min(tile_cols, out_.cols - left);
    const Strided2d<S> result = corner<S>(out_, item, top, left);
    Rows<T> c{buffers.out, cols};
    if constexpr (!converts) {
      if (!stages_out_) c = {result.data, result.row_stride};
    }
    for (std::int64_t k = 0; k < a_.cols; k += tile_depth) {
      const std::int64_t depth = std::min(tile_depth, a_.cols - k);
      const auto a = read(corner<const S>(a_, item, top, k), rows, depth, buffers.a);
      for (std::int64_t col = 0; col < cols; col += panel_width_) {
        const std::int64_t width = std::min(panel_width_, cols - col);
        const auto b = read(corner<const S>(b_, item, k, left + col), depth, width, buffers.b);
        kernels_.gemm(
            {{c.data + col, c.stride}, a, {b.data, b.row_stride}, rows, width, depth, k > 0});
      }
    }
    if (stages_out_) transfer<S, T>(result, {c.data, c.stride, 1}, rows, cols);
  }

  const MicroKernels<T>& kernels_ = micro_kernels<T>();
  const Matrices &out_, &a_, &b_;
  std::int64_t depth_, panel_width_;
  bool packs_a_, packs_b_, stages_out_;
};

// With one or two vectors on a side, transposing the other operand would cost more than it saves.
bool prefers_dot_products(const Matrices& a, const Matrices& b) {
  return std::min(a.rows, b.cols) <= 2 && a.cols >= 16 && a.has_contiguous_rows() &&
         b.transposed().has_contiguous_rows();
}

// Each of a's rows with b's one or two columns.
template <class S, class T = Math<S>>
void dot_products(const Matrices& out, const Matrices& a, const Matrices& b) {
  const auto dot = micro_kernels<T>().dot;
  const double cost = static_cast<double>(out.cols) * (20 + static_cast<double>(a.cols) / 8);
  parallel_for(out.batch * out.rows, cost, [&](std::int64_t begin, std::int64_t end) {
    const Scratch wide_row(is_half_v<S> ? a.cols : 0, sizeof(T));
    const Scratch wide_column(is_half_v<S> ? a.cols : 0, sizeof(T));
    for (std::int64_t line = begin; line < end;) {
      const std::int64_t item = line / out.rows;
      const std::int64_t first = line % out.rows;
      const std::int64_t last = std::min(out.rows, first + end - line);
      for (std::int64_t col = 0; col < out.cols; ++col) {
        const T* column = widened(&b.at<S>(item, 0, col), a.cols, wide_column.data<T>());
        for (std::int64_t r = first; r < last; ++r) {
          const T* row = widened(&a.at<S>(item, r, 0), a.cols, wide_row.data<T>());
          double total = 0;  // see Note [Long sums]
          for (std::int64_t k = 0; k < a.cols; k += max_short_sum)
            total += dot(row + k, column + k, std::min(max_short_sum, a.cols - k));
          out.at<S>(item, r, col) = convert<S>(total);
        }
      }
      line += last - first;
    }
  });
}

}  // namespace

void gemm(const Matrices& out, const Matrices& a, const Matrices& b) {
  if (out.batch * out.rows * out.cols == 0) return;
  if (a.cols == 0) return fill_with_zeros(out);
  visit_dtype(out.dtype, [&]<class S>(S) {
    if constexpr (std::is_floating_point_v<Math<S>>) {
      if (prefers_dot_products(a, b)) {
        if (out.rows >= out.cols) return dot_products<S>(out, a, b);
        return dot_products<S>(out.transposed(), b.transposed(), a.transposed());
      }
    }
    Gemm<S>(out, a, b).run();
  });
}

}  // namespace spgrad::detail::cpu
