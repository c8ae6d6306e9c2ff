// Copies of a matrix: row by row, or transposed in registers.
// Included by simd.cpp once for each instruction set.

HWY_BEFORE_NAMESPACE();
namespace spgrad::detail::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// See Note [Overlapping tails].
template <class T, std::size_t lanes = hn::MaxLanes(hn::ScalableTag<T>())>
void copy_rows(Rows<T> out, Rows<const T> x, std::int64_t rows, std::int64_t cols) {
  constexpr auto step = static_cast<std::int64_t>(lanes);
  if constexpr (lanes > 1) {
    if (cols < step) return copy_rows<T, lanes / 2>(out, x, rows, cols);
  }
  const hn::CappedTag<T, lanes> d;
  const std::int64_t last = cols - step;
  if (last == 0) {
    for (std::int64_t r = 0; r < rows; ++r) hn::StoreU(hn::LoadU(d, x[r]), d, out[r]);
  } else if (last <= step) {
    for (std::int64_t r = 0; r < rows; ++r) {
      hn::StoreU(hn::LoadU(d, x[r]), d, out[r]);
      hn::StoreU(hn::LoadU(d, x[r] + last), d, out[r] + last);
    }
  } else {
    for (std::int64_t r = 0; r < rows; ++r) {
      for (std::int64_t c = 0; c < last; c += step) {
        hn::StoreU(hn::LoadU(d, x[r] + c), d, out[r] + c);
      }
      hn::StoreU(hn::LoadU(d, x[r] + last), d, out[r] + last);
    }
  }
}

// Transposes as many rows of x as D has lanes, by 128 bits of columns. Shuffles across 128-bit
// blocks are slow, so the loads put each row into its block.
template <class D, class T>
HWY_INLINE void transpose_tile(Rows<T> out, Rows<const T> x) {
  constexpr int side = 16 / sizeof(T);
  const D d;
  const hn::Full128<T> d128;
  hn::Vec<D> v[side];
  SPGRAD_UNROLL
  for (int i = 0; i < side; ++i) {
    if constexpr (hn::MaxLanes(D()) > side) {
      v[i] = hn::Combine(d, hn::LoadU(d128, x[i + side]), hn::LoadU(d128, x[i]));
    } else {
      v[i] = hn::LoadU(d, x[i]);
    }
  }
  // Each perfect shuffle of the rows moves one bit of the index from row to column.
  SPGRAD_UNROLL
  for (int round = 1; round < side; round *= 2) {
    hn::Vec<D> shuffled[side];
    SPGRAD_UNROLL
    for (int i = 0; i < side / 2; ++i) {
      shuffled[2 * i] = hn::InterleaveLower(d, v[i], v[i + side / 2]);
      shuffled[2 * i + 1] = hn::InterleaveUpper(d, v[i], v[i + side / 2]);
    }
    SPGRAD_UNROLL
    for (int i = 0; i < side; ++i) v[i] = shuffled[i];
  }
  SPGRAD_UNROLL
  for (int i = 0; i < side; ++i) hn::StoreU(v[i], d, out[i]);
}

// out[r][c] = x[c][r], for at least 128 bits each way.
template <class T, std::size_t bytes = 32>
void transpose(Rows<T> out, Rows<const T> x, std::int64_t rows, std::int64_t cols) {
  using D = hn::CappedTag<T, bytes / sizeof(T)>;
  constexpr std::int64_t height = 16 / sizeof(T);
  constexpr std::int64_t width = hn::MaxLanes(D());
  if constexpr (width > height) {
    if (cols < width) return transpose<T, 16>(out, x, rows, cols);
  }
  // A band of rows is a cache line of each row of x, and both lines are used up while in L1.
  constexpr std::int64_t band = 64 / sizeof(T);
  for (std::int64_t top = 0; top < rows; top += band) {
    for (std::int64_t left = 0; left < cols; left += width) {
      const std::int64_t c = std::min(left, cols - width);
      for (std::int64_t row = top; row < std::min(top + band, rows); row += height) {
        const std::int64_t r = std::min(row, rows - height);
        transpose_tile<D, T>({out[r] + c, out.stride}, {x[c] + r, x.stride});
      }
    }
  }
}

template <class T>
void copy(Strided2d<T> out, Strided2d<const T> x, std::int64_t rows, std::int64_t cols) {
  if (out.col_stride != 1 && out.row_stride == 1) {
    out = out.transposed();
    x = x.transposed();
    std::swap(rows, cols);
  }
  constexpr std::int64_t side = 16 / sizeof(T);
  if (out.col_stride == 1 && x.col_stride == 1 && cols > 0) {
    copy_rows<T>({out.data, out.row_stride}, {x.data, x.row_stride}, rows, cols);
  } else if (out.col_stride == 1 && x.row_stride == 1 && rows >= side && cols >= side) {
    transpose<T>({out.data, out.row_stride}, {x.data, x.col_stride}, rows, cols);
  } else {
    portable::copy(out, x, rows, cols);
  }
}

}  // namespace spgrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
