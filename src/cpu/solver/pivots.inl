// Crout's steps: a column meets the recent pivots only when its turn comes, and in a copy. So one
// that turns out to be a poor pivot can be left as it was.

// out = the strips from `row` on of `column`, minus `left` times the conjugate of `weights`.
template <class W, int vectors>
HWY_INLINE void updated_strips(Vec (&out)[vectors], const W* column, const Multiplicand<W>& left,
                               const W* weights, std::int64_t depth, std::int64_t row) {
  Vec sums[vectors][parts<W>];
  SPGRAD_UNROLL
  for (int v = 0; v < vectors; ++v) {
    for (int h = 0; h < parts<W>; ++h) sums[v][h] = Full::splat(0);
  }
  const W* earlier = left.data + row;
  for (std::int64_t k = 0; k < depth; earlier += left.step_after(k++)) {
    SPGRAD_UNROLL
    for (int h = 0; h < parts<W>; ++h) {
      const Vec factor = Full::splat(part(weights + k * strip_rows, h));
      SPGRAD_UNROLL
      for (int v = 0; v < vectors; ++v) {
        sums[v][h] = Full::mul_add(Full::load(earlier + v * per_vector<W>), factor, sums[v][h]);
      }
    }
  }
  SPGRAD_UNROLL
  for (int v = 0; v < vectors; ++v) {
    out[v] = Full::load(column + row + v * per_vector<W>) - combine<W>(sums[v], true);
  }
}

template <class W>
HWY_INLINE Candidate<W> fetch(const Panel<W>& panel, int side, std::int64_t pending,
                              std::int64_t done, std::int64_t col) {
  const Trapezoid<W>& l = panel.sides[side];
  const std::int64_t top = strip_start(col);
  const std::int64_t rows = l.height - top;
  const std::int64_t strip_stride = panel.strip_stride;
  const W* column = &l(top, col);
  const Multiplicand<W> left = l.from(top, pending);
  const W* weights = &panel.unscaled_at(panel.other(side), col, pending);
  W* out = &panel.unscaled_at(side, top, col);

  W diagonal{};
  Vec largest = Full::splat(0);
  std::int64_t row = 0;
  const auto take = [&]<int strips>() HWY_ATTR {
    constexpr int vectors = strips * strip_vectors<W>;
    Vec values[vectors];
    updated_strips(values, column, left, weights, done - pending, row);
    if (row == 0) {
      SPGRAD_UNROLL
      for (int v = 0; v < strip_vectors<W>; ++v) {
        Full::store(out + v * per_vector<W>, values[v]);
        values[v] = without_first<W>(values[v], v, col - top + 1);
      }
      diagonal = out[col - top];
    }
    SPGRAD_UNROLL
    for (int v = 0; v < vectors; ++v) {
      Full::store(out + v / strip_vectors<W> * strip_stride + v % strip_vectors<W> * per_vector<W>,
                  values[v]);
      largest = Full::max(largest, Full::abs(values[v]));
    }
    row += strips * strip_rows;
    out += strips * strip_stride;
  };
  // Four independent sums hide most of a multiplication's latency.
  constexpr int most_strips = std::max(1, 4 / strip_vectors<W>);
  while (row < rows) with_constant<most_strips>((rows - row) / strip_rows, take);
  return {diagonal, Full::largest(largest)};
}

template <class W>
HWY_INLINE void scale_column(const Panel<W>& panel, int side, std::int64_t col, W factor) {
  const Trapezoid<W>& l = panel.sides[side];
  const std::int64_t top = strip_start(col);
  const std::int64_t strip_stride = panel.strip_stride;
  const W* from = &panel.unscaled_at(side, top, col);
  W* out = &l(top, col);
  for (W* const end = out + (l.height - top); out != end; out += strip_rows, from += strip_stride) {
    SPGRAD_UNROLL
    for (int i = 0; i < strip_rows; i += per_vector<W>) {
      Full::store(out + i, times(Full::load(from + i), factor, side == 1));
    }
  }
}

template <class W>
std::int64_t eliminate(const Panel<W>& panel, W* inverses, std::int64_t pending, std::int64_t begin,
                       std::int64_t end, const PivotTest& test) {
  const bool is_hermitian = panel.side_count == 1;
  for (std::int64_t col = begin; col < end; ++col) {
    const Candidate<W> column = fetch(panel, 0, pending, col, col);
    const W pivot = is_hermitian ? W{std::real(column.diagonal)} : column.diagonal;
    const double size = test.must_be_positive
                            ? std::real(pivot)
                            : std::max(std::abs(std::real(pivot)), std::abs(std::imag(pivot)));
    if (!(size >= test.threshold * column.largest && size >= 0x1p-1022)) return col;
    if (!is_hermitian) {
      const Candidate<W> row = fetch(panel, 1, pending, col, col);
      if (test.checks_row && !(size >= test.threshold * row.largest)) return col;
    }
    const W inverse = is_hermitian ? W{1 / std::real(pivot)} : 1.0 / pivot;
    inverses[col] = inverse;
    for (int side = 0; side < panel.side_count; ++side) scale_column(panel, side, col, inverse);
  }
  return end;
}
