// Dense × dense, on tiles of a fixed size so that the bits don't depend on the thread count.
#include <algorithm>

#include "src/core/parallel.hpp"
#include "src/core/scratch.hpp"
#include "src/cpu/cpu_kernels.hpp"
#include "src/cpu/simd/micro_kernels.hpp"

namespace spgrad::detail::cpu {
namespace {

// A panel of b stays in L1 while the tile's rows of a stream from L2.
constexpr std::int64_t tile_rows = 144;
constexpr std::int64_t tile_cols = 128;
constexpr std::int64_t tile_depth = 256;

template <class T>
Strided2d<T> corner(const Matrices& m, std::int64_t item, std::int64_t row, std::int64_t col) {
  return {&m.at<T>(item, row, col), m.row_stride, m.col_stride};
}

template <class T>
void gemm_tile(const Matrices& out, const Matrices& a, const Matrices& b, std::int64_t item,
               std::int64_t top, std::int64_t left) {
  const MicroKernels<T>& kernels = micro_kernels<T>();
  const std::int64_t width = 2 * kernels.lanes;
  const std::int64_t rows = std::min(tile_rows, out.rows - top);
  const std::int64_t cols = std::min(tile_cols, out.cols - left);
  const std::int64_t padded = round_up(cols, width);
  const std::int64_t max_depth = std::min(tile_depth, a.cols);

  const Scratch memory(rows * padded + max_depth * (width + rows), sizeof(T));
  T* sums = memory.data<T>();
  T* panel = sums + rows * padded;
  T* packed_a = panel + max_depth * width;
  // The padding's results are dropped; it is zeroed only because stray subnormals are slow.
  std::fill(sums, packed_a, T{});

  for (std::int64_t k = 0; k < a.cols; k += tile_depth) {
    const std::int64_t depth = std::min(tile_depth, a.cols - k);
    Rows<const T> rows_of_a{&a.at<T>(item, top, k), a.row_stride};
    if (!a.has_contiguous_rows()) {
      kernels.copy({packed_a, depth, 1}, corner<const T>(a, item, top, k), rows, depth);
      rows_of_a = {packed_a, depth};
    }
    for (std::int64_t c = 0; c < cols; c += width) {
      kernels.copy({panel, width, 1}, corner<const T>(b, item, k, left + c), depth,
                   std::min(width, cols - c));
      kernels.gemm({sums + c, padded}, rows_of_a, panel, rows, depth);
    }
  }
  kernels.copy(corner<T>(out, item, top, left), {sums, padded, 1}, rows, cols);
}

}  // namespace

void gemm(const Matrices& out, const Matrices& a, const Matrices& b) {
  const std::int64_t down = ceil_div(out.rows, tile_rows);
  const std::int64_t across = ceil_div(out.cols, tile_cols);
  const double cost = static_cast<double>(std::min(tile_rows, out.rows)) *
                      static_cast<double>(std::clamp<std::int64_t>(out.cols, 16, tile_cols)) *
                      static_cast<double>(a.cols + 4) / 8;
  visit_dtype_where<is_full_width>(out.dtype, [&]<class T>(T) {
    parallel_for(out.batch * down * across, cost, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t tile = begin; tile < end; ++tile) {
        gemm_tile<T>(out, a, b, tile / across / down, tile / across % down * tile_rows,
                     tile % across * tile_cols);
      }
    });
  });
}

}  // namespace spgrad::detail::cpu
