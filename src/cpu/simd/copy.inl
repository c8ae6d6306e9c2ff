// Copies of a matrix: row by row, or transposed in registers.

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
  constexpr std::int64_t band = cache_line / sizeof(T);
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

// Half of the perfect shuffle of a and b, or half of its inverse. AVX-512 does either in one
// instruction, for which Highway 1.0 has no name.
template <bool zips, std::size_t half, class Vector, std::size_t... i>
HWY_INLINE Vector shuffle(Vector a, Vector b, std::index_sequence<i...> /*lanes*/) {
  constexpr std::size_t n = sizeof...(i);
  return {__builtin_shufflevector(a.raw, b.raw,
                                  (zips ? half * n / 2 + i / 2 + i % 2 * n : 2 * i + half)...)};
}

// Interleaves `count` vectors element by element, or undoes that.
template <int count, bool zips, class T>
HWY_INLINE void shuffle_lines(Rows<T> out, Rows<const T> x) {
  const hn::ScalableTag<T> d;
  constexpr std::make_index_sequence<hn::MaxLanes(d)> lanes;
  decltype(hn::Zero(d)) v[count];
  SPGRAD_UNROLL
  for (int i = 0; i < count; ++i) v[i] = hn::LoadU(d, x[i]);
  SPGRAD_UNROLL
  for (int round = 1; round < count; round *= 2) {
    decltype(hn::Zero(d)) shuffled[count];
    SPGRAD_UNROLL
    for (int i = 0; i < count / 2; ++i) {
      const std::array<int, 2> apart{i, i + count / 2};
      const std::array<int, 2> together{2 * i, 2 * i + 1};
      const auto [a, b] = zips ? apart : together;
      const auto [lower, upper] = zips ? together : apart;
      shuffled[lower] = shuffle<zips, 0>(v[a], v[b], lanes);
      shuffled[upper] = shuffle<zips, 1>(v[a], v[b], lanes);
    }
    SPGRAD_UNROLL
    for (int i = 0; i < count; ++i) v[i] = shuffled[i];
  }
  SPGRAD_UNROLL
  for (int i = 0; i < count; ++i) {
    hn::StoreU(v[i], d, out[i]);
    // Stores to many rows in turn would each wait for their line.
    if constexpr (!zips) __builtin_prefetch(out[i] + 3 * lanes.size());
  }
}

// The same transposition where a vector is a cache line, if the shapes allow. A side shorter than
// a vector must be a power of two, and have no gaps between its rows.
template <class T, int count = cache_line / sizeof(T)>
bool transpose_lines(Rows<T> out, Rows<const T> x, std::int64_t rows, std::int64_t cols) {
  constexpr std::int64_t lanes = cache_line / sizeof(T);
  const auto [narrow, wide] = std::minmax(rows, cols);
  if constexpr (count > 2) {
    if (narrow < count) return transpose_lines<T, count / 2>(out, x, rows, cols);
  }
  const std::int64_t stride = cols < rows ? out.stride : x.stride;
  if (wide < lanes || (count < lanes && (narrow != count || stride != count))) return false;
  const std::int64_t step = count < lanes ? lanes : stride;
  for (std::int64_t band = 0; band < narrow; band += count) {
    const std::int64_t i = std::min(band, narrow - count);
    for (std::int64_t along = 0; along < wide; along += lanes) {
      const std::int64_t j = std::min(along, wide - lanes);
      if (cols < rows) {
        shuffle_lines<count, true, T>({out[j] + i, step}, {x[i] + j, x.stride});
      } else {
        shuffle_lines<count, false, T>({out[i] + j, out.stride}, {x[j] + i, step});
      }
    }
  }
  return true;
}

template <class T>
void copy(Strided2d<T> out, Strided2d<const T> x, std::int64_t rows, std::int64_t cols) {
  if (out.col_stride != 1 && out.row_stride == 1) {
    out = out.transposed();
    x = x.transposed();
    std::swap(rows, cols);
  }
  const Rows<T> to{out.data, out.row_stride};
  if (out.col_stride == 1 && x.col_stride == 1 && cols > 0) {
    return copy_rows<T>(to, {x.data, x.row_stride}, rows, cols);
  }
  if (out.col_stride == 1 && x.row_stride == 1) {
    const Rows<const T> from{x.data, x.col_stride};
    if constexpr (has_line_vectors && sizeof(T) >= 4) {
      if (transpose_lines(to, from, rows, cols)) return;
    }
    constexpr std::int64_t side = 16 / sizeof(T);
    if (rows >= side && cols >= side) return transpose(to, from, rows, cols);
  }
  portable::copy(out, x, rows, cols);
}
