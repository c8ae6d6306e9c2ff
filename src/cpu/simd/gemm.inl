// Dense × dense. A tile of six rows by two vectors stays in registers.

template <int height, class T>
HWY_INLINE void gemm_tile(Rows<T> c, Rows<const T> a, const T* panel, std::int64_t depth) {
  using D = hn::ScalableTag<T>;
  constexpr std::int64_t lanes = hn::MaxLanes(D());
  const D d;
  hn::Vec<D> low[height];
  hn::Vec<D> high[height];
  SPGRAD_UNROLL
  for (int r = 0; r < height; ++r) low[r] = high[r] = hn::Zero(d);
  for (std::int64_t k = 0; k < depth; ++k, panel += 2 * lanes) {
    const auto left = hn::LoadU(d, panel);
    const auto right = hn::LoadU(d, panel + lanes);
    SPGRAD_UNROLL
    for (int r = 0; r < height; ++r) {
      const auto factor = hn::Set(d, a[r][k]);
      low[r] = hn::MulAdd(factor, left, low[r]);
      high[r] = hn::MulAdd(factor, right, high[r]);
    }
  }
  SPGRAD_UNROLL
  for (int r = 0; r < height; ++r) {
    hn::StoreU(hn::Add(hn::LoadU(d, c[r]), low[r]), d, c[r]);
    hn::StoreU(hn::Add(hn::LoadU(d, c[r] + lanes), high[r]), d, c[r] + lanes);
  }
}

template <class T, int height = 6>
void gemm(Rows<T> c, Rows<const T> a, const T* panel, std::int64_t rows, std::int64_t depth) {
  std::int64_t r = 0;
  for (; r + height <= rows; r += height) {
    gemm_tile<height, T>({c[r], c.stride}, {a[r], a.stride}, panel, depth);
  }
  if constexpr (height > 1) {
    constexpr int shorter = std::max(height - 2, 1);
    if (r < rows) gemm<T, shorter>({c[r], c.stride}, {a[r], a.stride}, panel, rows - r, depth);
  }
}
