// Sparse × dense. A strip of an output row stays in registers across the row's entries. Each entry
// loads a row of x, so the limit is the cache that holds x and not the arithmetic.

// The column of an entry far enough on for its row of x to arrive in time.
HWY_INLINE std::int64_t column_ahead(const RowBlock& block, std::int64_t entry) {
  return block.columns[std::min(entry + 16, block.last_entry)];
}

// How a strip goes through a block. None changes a result.
enum class Walk { plain, prefetching, by_length };

// `Stride` is a constant for a plain vector, which saves a multiplication for each entry.
template <class D, int vectors, bool masked, Walk walk, class T, class Stride>
HWY_NOINLINE void spmm_strip(Rows<T> y, const RowBlock& block, const T* values, const T* x,
                             Stride stride, std::int64_t width, bool stream_y) {
  // A narrow strip has too few sums to hide the latency of a multiply-add, so it keeps several.
  constexpr int chains = vectors == 1 ? 4 : vectors <= 3 ? 2 : 1;
  constexpr bool by_four = has_line_vectors && vectors <= 4;
  constexpr std::int64_t step = by_four ? 4 : chains;
  constexpr bool prefetches = walk == Walk::prefetching;
  const D d;
  const Strip<D, vectors, masked> strip(width);
  const RowBlock rows = block;  // a local, which stores to y can't alias
  const bool streams = vectors >= min_traffic_vectors && stream_y && strip.fills_whole_lines(y);

  std::int64_t e = rows.offsets[0];
  for (std::int64_t i = 0; i < rows.count; ++i) {
    const std::int64_t r = walk == Walk::by_length ? rows.by_length[i] : i;
    if constexpr (walk == Walk::by_length) e = rows.offsets[r];
    const std::int64_t end = rows.offsets[r + 1];
    hn::Vec<D> sums[chains * vectors];
    SPGRAD_UNROLL
    for (auto& sum : sums) sum = hn::Zero(d);

    if (step > 1 && end - e >= 2 * step) {
      for (; e + step <= end; e += step) {
        SPGRAD_UNROLL
        for (int c = 0; c < step; ++c) {
          if constexpr (prefetches) strip.prefetch(x + column_ahead(rows, e + c) * stride);
          if constexpr (!by_four) {
            strip.add(sums + c * vectors, values[e + c], x + rows.columns[e + c] * stride);
          }
        }
        if constexpr (by_four)
          strip.template add_four<chains>(sums, values + e, rows.columns + e, x, stride);
      }
      SPGRAD_UNROLL
      for (int s = vectors; s < chains * vectors; ++s) {
        sums[s % vectors] = hn::Add(sums[s % vectors], sums[s]);
      }
    }
    for (; e < end; ++e) {
      if constexpr (prefetches) strip.prefetch(x + column_ahead(rows, e) * stride);
      strip.add(sums, values[e], x + rows.columns[e] * stride);
    }

    if (streams) {
      SPGRAD_UNROLL
      for (int v = 0; v < vectors; ++v) hn::Stream(sums[v], d, y[r] + v * strip.lanes);
    } else {
      strip.store(y[r], sums);
    }
  }
  if (streams) hwy::FlushStream();
}

template <class D, int vectors, bool masked, class T, class Stride>
HWY_INLINE void walk_strip(Rows<T> y, const RowBlock& block, const T* values, const T* x,
                           Stride stride, std::int64_t width, Traffic traffic) {
  auto* kernel = spmm_strip<D, vectors, masked, Walk::plain, T, Stride>;
  // A wider strip waits for the cache instead, and from 32 columns loses by jumping about in y.
  if constexpr (vectors * hn::MaxLanes(D()) * sizeof(T) <= cache_line) {
    if (block.by_length != nullptr) {
      kernel = spmm_strip<D, vectors, masked, Walk::by_length, T, Stride>;
    }
  }
  if constexpr (vectors >= min_traffic_vectors) {
    if (traffic.prefetch_x) kernel = spmm_strip<D, vectors, masked, Walk::prefetching, T, Stride>;
  }
  kernel(y, block, values, x, stride, width, traffic.stream_y);
}

// Picks the strip of the fewest vectors, at most `vectors` of `lanes`, that covers `width`.
template <std::size_t lanes, int vectors, bool masked, class T>
HWY_INLINE void spmm_fitted(Rows<T> y, const RowBlock& block, const T* values, Rows<const T> x,
                            std::int64_t width, Traffic traffic) {
  using D = hn::CappedTag<T, lanes>;
  if constexpr (vectors > 1) {
    if (width <= static_cast<std::int64_t>(lanes) * (vectors - 1)) {
      return spmm_fitted<lanes, vectors - 1, masked>(y, block, values, x, width, traffic);
    }
  } else if constexpr (lanes > 1) {
    if (!masked && width < static_cast<std::int64_t>(lanes)) {
      return spmm_fitted<lanes / 2, (lanes > 2 ? 2 : 1), false>(y, block, values, x, width,
                                                                traffic);
    }
  }
  // Three rows' sums need AVX-512's 32 registers.
  if constexpr (has_line_vectors) {
    if (block.supernodes != nullptr) {
      return spmm_strip_of_supernodes<D, vectors, masked>(y, block, values, x, width);
    }
  }
  if constexpr (vectors == 1 && lanes == 1) {
    constexpr std::integral_constant<std::int64_t, 1> one;
    if (x.stride == 1) return walk_strip<D, 1, false>(y, block, values, x.data, one, width, {});
  }
  walk_strip<D, vectors, masked>(y, block, values, x.data, x.stride, width, traffic);
}

template <std::int64_t lanes, bool masked, class T>
HWY_INLINE void spmm_strips(Rows<T> y, const RowBlock& block, const T* values, Rows<const T> x,
                            std::int64_t width, Traffic traffic) {
  constexpr std::int64_t widest = max_strip_vectors * lanes;
  while (width > 0) {
    // The last two strips share what is left, so that neither is thin.
    std::int64_t strip = std::min(width, widest);
    if (width > widest && width < 2 * widest) strip = (width / lanes + 1) / 2 * lanes;
    spmm_fitted<lanes, max_strip_vectors, masked>(y, block, values, x, strip, traffic);
    y.data += strip;
    x.data += strip;
    width -= strip;
  }
}

template <class T>
void spmm(Rows<T> y, const RowBlock& block, const T* values, Rows<const T> x, std::int64_t width,
          Traffic traffic) {
  constexpr std::int64_t lanes = hn::MaxLanes(hn::ScalableTag<T>());
  if constexpr (has_line_vectors) {
    if (x.stride % lanes == 0 && width % lanes != 0 && width < max_padded_lines * lanes) {
      return spmm_fitted<lanes, max_padded_lines, true>(y, block, values, x, width, traffic);
    }
    // Loads that straddle cache lines cost more than half-width vectors do.
    const bool has_odd_width = width < 4 * lanes && width % lanes != 0;
    const bool is_ragged = width < lanes ? !std::has_single_bit(static_cast<std::uint64_t>(width))
                                         : has_odd_width || x.stride % lanes != 0;
    if (is_ragged) return spmm_strips<lanes / 2, true>(y, block, values, x, width, traffic);
  }
  spmm_strips<lanes, false>(y, block, values, x, width, traffic);
}
