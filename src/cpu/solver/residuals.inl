// b − A x for a block. Vectors run along its rows, and one column takes the shortest vector.

// Below this, underflow rather than rounding decides a row's residual.
constexpr double least_size = 1e-280;

// Calls body.template operator()<lanes, vectors>(first column) over the block's width.
template <class W, class Body>
HWY_INLINE void across_block(std::int64_t width, const Body& body) {
  if (width < std::max(per_vector<W>, 2)) {
    for (std::int64_t col = 0; col < width; ++col) body.template operator()<parts<W>, 1>(col);
    return;
  }
  for (std::int64_t col = 0; col < width; col += tile_vectors * per_vector<W>) {
    const std::int64_t wanted = (width - col + per_vector<W> - 1) / per_vector<W>;
    // The last pass goes back over some columns rather than past the end.
    with_constant<tile_vectors>(std::min(wanted, width / per_vector<W>),
                                [&]<int vectors>() HWY_ATTR {
                                  body.template operator()<full_lanes, vectors>(
                                      std::min(col, width - vectors * per_vector<W>));
                                  if (vectors < wanted && vectors < tile_vectors)
                                    body.template operator()<full_lanes, 1>(width - per_vector<W>);
                                });
  }
}

// The first pass fetches whole rows for the others. In a banded matrix, a row's last entry is the
// first to need its row of x.
template <class W, int lanes>
HWY_INLINE void prefetch_rows(const ResidualRows<W>& rows, std::int64_t row, std::int64_t col) {
  constexpr std::int64_t lead = 8;
  if (lanes < full_lanes || col > 0 || row + lead >= rows.pattern.rows) return;
  const std::int64_t end = rows.pattern.offsets[row + lead + 1];
  if (end == 0) return;
  const std::int32_t last = rows.pattern.columns[end - 1];
  for (std::int64_t i = 0; i < rows.x.width; i += line_of<W>) {
    __builtin_prefetch(rows.b[row + lead] + i, 0, 2);
    __builtin_prefetch(rows.x[last] + i, 0, 2);
  }
}

template <class W, int lanes, int vectors>
HWY_NOINLINE void measure_columns(ResidualSums<double>* sums, const ResidualRows<W>& rows,
                                  const double* weights, std::int64_t col) {
  using L = Lanes<lanes>;
  using V = typename L::V;
  const CsrView& a = rows.pattern;
  const auto at = [&](const Block<const W>& block, std::int64_t row, int v)
                      HWY_ATTR { return L::load(block[row] + col + v * per_vector<W>); };
  using Figures = ResidualSums<V>;
  Figures figures[vectors]{};  // its implicit constructor would lack this target's attributes
  const V zero = L::splat(0);
  for (Figures& f : figures) f = {zero, zero, zero, zero, zero, zero, zero};

  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    prefetch_rows<W, lanes>(rows, row, col);
    V totals[vectors], sizes[vectors];
    SPGRAD_UNROLL
    for (int v = 0; v < vectors; ++v) totals[v] = sizes[v] = L::splat(0);
    for (std::int64_t e = a.offsets[row]; e < a.offsets[row + 1]; ++e) {
      SPGRAD_UNROLL
      for (int v = 0; v < vectors; ++v) {
        const V term = times<W, L>(at(rows.x, a.columns[e], v), rows.values[e]);
        totals[v] = totals[v] + term;
        sizes[v] = sizes[v] + L::abs(term);
      }
    }
    SPGRAD_UNROLL
    for (int v = 0; v < vectors; ++v) {
      const V b = at(rows.b, row, v);
      const V x = at(rows.x, row, v);
      const V r = b - totals[v];
      V size = sizes[v] + L::abs(b);
      if constexpr (parts<W> == 2) size = size + L::swap_parts(size);
      const V weight = L::splat(weights[row]);
      const auto add_square = [](V& sum, V term) HWY_ATTR { sum = L::mul_add(term, term, sum); };
      Figures& f = figures[v];
      add_square(f.residual, r);
      add_square(f.b, b);
      add_square(f.x, x);
      add_square(f.weighted_residual, r * weight);
      add_square(f.weighted_sizes, size * weight);
      f.magnitude = f.magnitude + size;
      f.backward_error = L::max(f.backward_error, L::abs(r) / L::max(size, L::splat(least_size)));
    }
  }

  for (int v = 0; v < vectors; ++v) {
    const Figures& f = figures[v];
    const auto spread = [&](double ResidualSums<double>::*field, V sum) HWY_ATTR {
      std::array<double, lanes> each;
      L::store(each.data(), sum);
      for (int lane = 0; lane < lanes; ++lane)
        sums[col * parts<W> + v * lanes + lane].*field = each[lane];
    };
    spread(&ResidualSums<double>::residual, f.residual);
    spread(&ResidualSums<double>::b, f.b);
    spread(&ResidualSums<double>::x, f.x);
    spread(&ResidualSums<double>::weighted_residual, f.weighted_residual);
    spread(&ResidualSums<double>::weighted_sizes, f.weighted_sizes);
    spread(&ResidualSums<double>::magnitude, f.magnitude);
    spread(&ResidualSums<double>::backward_error, f.backward_error);
  }
}

template <class W>
void measure_residual(ResidualSums<double>* sums, const ResidualRows<W>& rows,
                      const double* weights) {
  across_block<W>(rows.x.width, [&]<int lanes, int vectors>(std::int64_t col) {
    measure_columns<W, lanes, vectors>(sums, rows, weights, col);
  });
}

// A sum of products that carries its rounding errors along: Ogita, Rump and Oishi's Dot2.
template <int lanes>
struct CompensatedSum {
  using L = Lanes<lanes>;
  using V = typename L::V;
  V sum, error;

  HWY_INLINE void subtract(double a, V x) {
    const V term = L::splat(a) * x;
    const V next = sum - term;
    const V taken = sum - next;
    error = error + (((sum - (next + taken)) - (term - taken)) - lost_in_product(a, x, term));
    sum = next;
  }

  static HWY_INLINE V lost_in_product(double a, V x, V term) {
    if constexpr (has_fma) return L::mul_sub(L::splat(a), x, term);
    std::array<double, lanes> each{};
    L::store(each.data(), x);
    for (double& value : each) value = std::fma(a, value, -(a * value));
    return L::load(each.data());
  }
};

template <class W, int lanes, int vectors>
HWY_NOINLINE void precise_columns(const Block<W>& out, const ResidualRows<W>& rows,
                                  std::int64_t col) {
  using L = Lanes<lanes>;
  const CsrView& a = rows.pattern;
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    prefetch_rows<W, lanes>(rows, row, col);
    CompensatedSum<lanes> totals[vectors]{};
    SPGRAD_UNROLL
    for (int v = 0; v < vectors; ++v)
      totals[v] = {L::load(rows.b[row] + col + v * per_vector<W>), L::splat(0)};
    for (std::int64_t e = a.offsets[row]; e < a.offsets[row + 1]; ++e) {
      SPGRAD_UNROLL
      for (int v = 0; v < vectors; ++v) {
        const auto x = L::load(rows.x[a.columns[e]] + col + v * per_vector<W>);
        totals[v].subtract(part(rows.values + e, 0), x);
        if constexpr (parts<W> == 2) {
          totals[v].subtract(part(rows.values + e, 1), L::swap_parts(x) * signs<L>(false));
        }
      }
    }
    SPGRAD_UNROLL
    for (int v = 0; v < vectors; ++v)
      L::store(out[row] + col + v * per_vector<W>, totals[v].sum + totals[v].error);
  }
}

template <class W>
void precise_residual(const Block<W>& out, const ResidualRows<W>& rows) {
  across_block<W>(rows.x.width, [&]<int lanes, int vectors>(std::int64_t col) {
    precise_columns<W, lanes, vectors>(out, rows, col);
  });
}
