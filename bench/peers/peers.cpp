#include "peers.hpp"

#include <omp.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace spgrad::bench::peers {
namespace {

constexpr std::int64_t tile = 16;  // whole cache lines on both sides, even at width 1

// Transposes a block of `rows` × `cols` items of `width` elements. Strides are in elements.
// A width known at compile time makes an item's copy a few moves; Width 0 stands for any other.
template <int Width, class T>
void transpose_block(const T* from, std::int64_t from_stride, T* to, std::int64_t to_stride,
                     std::int64_t rows, std::int64_t cols, std::int64_t width) {
  const std::int64_t n = Width > 0 ? Width : width;
  for (std::int64_t col = 0; col < cols; ++col, from += n, to += to_stride) {
    for (std::int64_t row = 0; row < rows; ++row) {
      std::memcpy(to + row * n, from + row * from_stride, n * sizeof(T));
    }
  }
}

// The same for a whole tile of single elements, as 4 × 4 blocks in vector registers.
template <class T>
void transpose_tile(const T* from, std::int64_t from_stride, T* to, std::int64_t to_stride) {
  using Quad __attribute__((vector_size(4 * sizeof(T)))) = T;
  constexpr std::size_t bytes = sizeof(Quad);
  for (std::int64_t col = 0; col < tile; col += 4) {
    for (std::int64_t row = 0; row < tile; row += 4) {
      Quad quads[4];
      for (int i = 0; i < 4; ++i)
        std::memcpy(&quads[i], from + (row + i) * from_stride + col, bytes);
      const Quad low01 = __builtin_shufflevector(quads[0], quads[1], 0, 4, 1, 5);
      const Quad low23 = __builtin_shufflevector(quads[2], quads[3], 0, 4, 1, 5);
      const Quad high01 = __builtin_shufflevector(quads[0], quads[1], 2, 6, 3, 7);
      const Quad high23 = __builtin_shufflevector(quads[2], quads[3], 2, 6, 3, 7);
      quads[0] = __builtin_shufflevector(low01, low23, 0, 1, 4, 5);
      quads[1] = __builtin_shufflevector(low01, low23, 2, 3, 6, 7);
      quads[2] = __builtin_shufflevector(high01, high23, 0, 1, 4, 5);
      quads[3] = __builtin_shufflevector(high01, high23, 2, 3, 6, 7);
      for (int i = 0; i < 4; ++i) std::memcpy(to + (col + i) * to_stride + row, &quads[i], bytes);
    }
  }
}

template <int Width, class T>
void swap_tiles(const T* from, T* to, std::int64_t outer, std::int64_t inner, std::int64_t width) {
  const bool threaded = outer * inner * width > worth_threads;
  // The tiles of the longer side are shared out; the shorter side is swept within each.
  const bool by_outer = outer > inner;
  const std::int64_t long_side = std::max(outer, inner);
  const std::int64_t short_side = std::min(outer, inner);
#pragma omp parallel for schedule(static) if (threaded)
  for (std::int64_t along = 0; along < long_side; along += tile) {
    for (std::int64_t across = 0; across < short_side; across += tile) {
      const std::int64_t row = by_outer ? along : across;
      const std::int64_t col = by_outer ? across : along;
      const std::int64_t rows = std::min(tile, outer - row);
      const std::int64_t cols = std::min(tile, inner - col);
      const T* source = from + (row * inner + col) * width;
      T* target = to + (col * outer + row) * width;
      if (Width == 1 && rows == tile && cols == tile) {
        transpose_tile(source, inner, target, outer);
      } else {
        transpose_block<Width>(source, inner * width, target, outer * width, rows, cols, width);
      }
    }
  }
}

}  // namespace

const std::vector<Library>& libraries() {
  static const std::vector<Library> found{
      eigen_library(),
#ifdef SPGRAD_BENCH_MKL
      mkl_library(),
#endif
      dense_library(),
  };
  return found;
}

void set_threads(int count) {
  omp_set_num_threads(count);
  for (const Library& library : libraries()) library.set_threads(count);
}

template <class T>
void swap_leading(const T* from, T* to, std::int64_t outer, std::int64_t inner,
                  std::int64_t width) {
  static constexpr std::array by_width{swap_tiles<0, T>, swap_tiles<1, T>, swap_tiles<2, T>,
                                       swap_tiles<3, T>, swap_tiles<4, T>, swap_tiles<5, T>,
                                       swap_tiles<6, T>, swap_tiles<7, T>, swap_tiles<8, T>};
  by_width[width < std::ssize(by_width) ? width : 0](from, to, outer, inner, width);
}

template void swap_leading(const float*, float*, std::int64_t, std::int64_t, std::int64_t);
template void swap_leading(const double*, double*, std::int64_t, std::int64_t, std::int64_t);

}  // namespace spgrad::bench::peers
