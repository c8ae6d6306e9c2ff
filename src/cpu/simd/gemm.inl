// Dense × dense, on operands as they lie. A tile of c stays in registers, and each of its elements
// is summed in the order of k, whatever the tile's shape.

// Rows from `top` on, and columns from `left` on. The last vector starts `last` columns further;
// see Note [Overlapping tails].
template <int height, int vectors, class D, class T>
HWY_INLINE void gemm_tile(D d, const DenseProduct<T>& product, std::int64_t top, std::int64_t left,
                          std::int64_t last) {
  constexpr std::int64_t lanes = hn::MaxLanes(D());
  const Strided2d<const T> a = product.a.from(top, 0);
  const Rows<const T> b{product.b.data + left, product.b.stride};
  const Rows<T> c{product.c[top] + left, product.c.stride};
  std::int64_t at[vectors];
  hn::Vec<D> totals[height][vectors];
  SPGRAD_UNROLL
  for (int v = 0; v < vectors; ++v) {
    at[v] = v + 1 < vectors ? v * lanes : last;
    SPGRAD_UNROLL
    for (int r = 0; r < height; ++r) totals[r][v] = hn::Zero(d);
  }
  // Without a way round the loop, GCC keeps the totals in registers.
  std::int64_t k = 0;
  do {
    hn::Vec<D> row[vectors];
    SPGRAD_UNROLL
    for (int v = 0; v < vectors; ++v) row[v] = hn::LoadU(d, b[k] + at[v]);
    SPGRAD_UNROLL
    for (int r = 0; r < height; ++r) {
      const auto factor = hn::Set(d, a(r, k));
      SPGRAD_UNROLL
      for (int v = 0; v < vectors; ++v) totals[r][v] = hn::MulAdd(factor, row[v], totals[r][v]);
    }
  } while (++k < product.depth);

  const bool adds = product.adds;
  SPGRAD_UNROLL
  for (int r = 0; r < height; ++r) {
    if (adds) {
      SPGRAD_UNROLL
      for (int v = 0; v < vectors; ++v)
        totals[r][v] = hn::Add(hn::LoadU(d, c[r] + at[v]), totals[r][v]);
    }
    SPGRAD_UNROLL
    for (int v = 0; v < vectors; ++v) hn::StoreU(totals[r][v], d, c[r] + at[v]);
  }
}

// A quarter of the registers is left for b's row and a's factor, and eight rows' addresses are as
// many as x86 can hold.
template <int vectors>
constexpr int gemm_height = std::min(8, vector_registers * 3 / 4 / vectors);

template <class D, int vectors, int height = gemm_height<vectors>, class T>
HWY_NOINLINE void gemm_strip(const DenseProduct<T>& product, std::int64_t top, std::int64_t left,
                             std::int64_t last) {
  for (; top + height <= product.rows; top += height)
    gemm_tile<height, vectors>(D(), product, top, left, last);
  if constexpr (height > 1) {
    constexpr int shorter = height > 4 ? 4 : height / 2;
    if (top < product.rows) gemm_strip<D, vectors, shorter>(product, top, left, last);
  }
}

// The columns from `left` on, in strips of at most `vectors` vectors of `lanes` elements.
template <std::size_t lanes, int vectors, class T>
HWY_INLINE void gemm_columns(const DenseProduct<T>& product, std::int64_t left) {
  constexpr auto step = static_cast<std::int64_t>(lanes);
  constexpr std::int64_t least_width = std::max((vectors - 1) * step + 1, step);
  while (product.cols - left >= least_width) {
    const std::int64_t width = std::min(vectors * step, product.cols - left);
    gemm_strip<hn::CappedTag<T, lanes>, vectors>(product, 0, left, width - step);
    left += width;
  }
  if (left == product.cols) return;
  if constexpr (vectors > 1) {
    gemm_columns<lanes, vectors - 1>(product, left);
  } else if constexpr (lanes > 1) {
    gemm_columns<lanes / 2, lanes == 2 ? 1 : 2>(product, left);
  }
}

// The depth is at least 1.
template <class T>
void gemm(const DenseProduct<T>& product) {
  gemm_columns<hn::MaxLanes(hn::ScalableTag<T>()), vector_registers / 8>(product, 0);
}

template <class T>
T dot(const T* x, const T* y, std::int64_t count) {
  const hn::ScalableTag<T> d;
  constexpr std::int64_t lanes = hn::MaxLanes(d);
  auto even = hn::Zero(d);
  auto odd = hn::Zero(d);
  std::int64_t i = 0;
  for (; i + 2 * lanes <= count; i += 2 * lanes) {
    even = hn::MulAdd(hn::LoadU(d, x + i), hn::LoadU(d, y + i), even);
    odd = hn::MulAdd(hn::LoadU(d, x + i + lanes), hn::LoadU(d, y + i + lanes), odd);
  }
  return hn::GetLane(hn::SumOfLanes(d, hn::Add(even, odd))) +
         portable::dot(x + i, y + i, count - i);
}
