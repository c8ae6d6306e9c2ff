// c −= a b. A tile of c, three vectors high, fills three quarters of the registers.

constexpr int tile_vectors = 3;
template <class W>
constexpr int tile_cols = vector_registers / 4 / parts<W>;

template <class W, int vectors, int cols>
HWY_INLINE void product_tile(const DenseProduct<W>& p, std::int64_t row, std::int64_t col) {
  // Long enough for the tile to arrive from memory meanwhile.
  constexpr std::int64_t depth_to_prefetch = 32;
  W* const c = p.c + col * p.c_stride + row;
  const std::int64_t c_stride = p.c_stride;
  const Multiplicand<W> a = p.a;
  const Multiplicand<W> b = p.b;
  const std::int64_t depth = p.depth;

  const W* left[vectors];
  Vec sums[cols][vectors][parts<W>];
  SPGRAD_UNROLL
  for (int v = 0; v < vectors; ++v) {
    const auto first = static_cast<std::uint64_t>(row + v * per_vector<W>);
    left[v] = a.data + first / strip_rows * a.stride + first % strip_rows;
    SPGRAD_UNROLL
    for (int j = 0; j < cols; ++j) {
      for (int h = 0; h < parts<W>; ++h) sums[j][v][h] = Full::splat(0);
      if (depth >= depth_to_prefetch) __builtin_prefetch(c + j * c_stride + v * per_vector<W>, 1);
    }
  }

  const W* right = b.data + col * b.stride;
  for (std::int64_t k = 0, at = 0; k < depth; at += a.step_after(k), right += b.step_after(k++)) {
    Vec x[vectors];
    SPGRAD_UNROLL
    for (int v = 0; v < vectors; ++v) x[v] = Full::load(left[v] + at);
    SPGRAD_UNROLL
    for (int j = 0; j < cols; ++j) {
      SPGRAD_UNROLL
      for (int h = 0; h < parts<W>; ++h) {
        const Vec factor = Full::splat(part(right + j * b.stride, h));
        SPGRAD_UNROLL
        for (int v = 0; v < vectors; ++v)
          sums[j][v][h] = Full::mul_add(x[v], factor, sums[j][v][h]);
      }
    }
  }

  const bool conjugates = p.conjugates_b;
  const bool overwrites = p.overwrites;
  SPGRAD_UNROLL
  for (int j = 0; j < cols; ++j) {
    SPGRAD_UNROLL
    for (int v = 0; v < vectors; ++v) {
      W* const out = c + j * c_stride + v * per_vector<W>;
      const Vec before = overwrites ? Full::splat(0) : Full::load(out);
      Full::store(out, before - combine<W>(sums[j][v], conjugates));
    }
  }
}

template <class W, int cols>
HWY_NOINLINE void product_columns(const DenseProduct<W>& p, std::int64_t col) {
  constexpr std::int64_t height = tile_vectors * per_vector<W>;
  std::int64_t row = 0;
  // Two tiles of two vectors are quicker than one of three and one of one.
  for (; row + height <= p.rows && p.rows - row != 4 * per_vector<W>; row += height) {
    product_tile<W, tile_vectors, cols>(p, row, col);
  }
  for (; row + 2 * per_vector<W> <= p.rows; row += 2 * per_vector<W>)
    product_tile<W, 2, cols>(p, row, col);
  if (row < p.rows) product_tile<W, 1, cols>(p, row, col);
}

template <class W>
HWY_INLINE void subtract_product(const DenseProduct<W>& p) {
  for (std::int64_t col = 0; col < p.cols; col += tile_cols<W>) {
    with_constant<tile_cols<W>>(p.cols - col,
                                [&]<int cols>() { product_columns<W, cols>(p, col); });
  }
}

template <class W>
void pack(W* strips, const Multiplicand<W>& a, std::int64_t rows, std::int64_t depth) {
  const W* column = a.data;
  for (std::int64_t k = 0; k < depth; column += a.step_after(k++)) {
    for (std::int64_t row = 0; row < rows; row += strip_rows) {
      for (int i = 0; i < strip_rows; i += per_vector<W>) {
        Full::store(strips + row * depth + k * strip_rows + i, Full::load(column + row + i));
      }
    }
  }
}
