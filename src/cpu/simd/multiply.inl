// Sparse × dense. A strip of an output row stays in registers across the row's entries.
// Included by simd.cpp once for each instruction set.

HWY_BEFORE_NAMESPACE();
namespace spgrad::detail::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Note [Overlapping tails]. A width that isn't a whole number of vectors ends with a vector that
// overlaps the one before it, and a width below one vector uses narrower ones. So nothing is
// padded, and no byte outside an operand is touched.

// Where a vector is a whole cache line, each unaligned one straddles two. Such rows take vectors of
// half the size, and as masks are free on those CPUs, the last one is masked instead.
constexpr bool has_line_vectors = HWY_TARGET <= HWY_AVX3 && HWY_ARCH_X86;

constexpr std::int64_t max_strip_vectors = 8;

constexpr int min_traffic_vectors = 2;  // one vector is at most a cache line
constexpr std::int64_t cache_line = 64;

// The part of one row of x or y that a strip covers.
template <class D, int vectors, bool masked>
struct Strip {
  using T = hn::TFromD<D>;
  static constexpr std::int64_t lanes = hn::MaxLanes(D());
  std::int64_t last;  // where the last vector starts
  hn::Mask<D> tail;   // its lanes, if it is masked

  explicit HWY_INLINE Strip(std::int64_t width)
      : last(masked ? (vectors - 1) * lanes : width - lanes), tail(hn::FirstN(D(), width - last)) {}

  HWY_INLINE std::int64_t start(int v) const {
    return !masked && v > 0 && v == vectors - 1 ? last : v * lanes;
  }

  HWY_INLINE void add(hn::Vec<D>* sums, T value, const T* x) const {
    add_multiple(sums, hn::Set(D(), value), x);
  }

  // Four entries, to each of `chains` sums in turn. Loads are what a narrow strip runs out of, so
  // columns come two to a load, and with the widest vectors so do 128 bits of values.
  template <int chains>
  HWY_INLINE void add_four(hn::Vec<D>* sums, const T* values, const std::int32_t* columns,
                           const T* x, std::int64_t stride) const {
    const auto add_entry = [&]<int i>(std::integral_constant<int, i>) HWY_ATTR {
      std::uint64_t pair = 0;
      std::memcpy(&pair, columns + (i - i % 2), sizeof pair);
      const T* row = x + static_cast<std::uint32_t>(pair >> i % 2 * 32) * stride;
      if constexpr (lanes * sizeof(T) == cache_line) {
        constexpr int lane = i % (16 / sizeof(T));
        const auto block = hn::LoadDup128(D(), values + (i - lane));
        add_multiple(sums + std::ptrdiff_t{i % chains} * vectors, hn::Broadcast<lane>(block), row);
      } else {
        add(sums + std::ptrdiff_t{i % chains} * vectors, values[i], row);
      }
    };
    add_entry(std::integral_constant<int, 0>());
    add_entry(std::integral_constant<int, 1>());
    add_entry(std::integral_constant<int, 2>());
    add_entry(std::integral_constant<int, 3>());
  }

  HWY_INLINE void add_multiple(hn::Vec<D>* sums, hn::Vec<D> factor, const T* x) const {
    SPGRAD_UNROLL
    for (int v = 0; v < vectors; ++v) {
      const auto part = masked && v == vectors - 1 ? hn::MaskedLoad(tail, D(), x + start(v))
                                                   : hn::LoadU(D(), x + start(v));
      sums[v] = hn::MulAdd(factor, part, sums[v]);
    }
  }

  HWY_INLINE void store(T* y, const hn::Vec<D>* sums) const {
    SPGRAD_UNROLL
    for (int v = 0; v < vectors - int{masked}; ++v) hn::StoreU(sums[v], D(), y + start(v));
    if constexpr (masked) hn::BlendedStore(sums[vectors - 1], tail, D(), y + start(vectors - 1));
  }

  static HWY_INLINE void prefetch(const T* x) {
    SPGRAD_UNROLL
    for (std::int64_t at = 0; at < vectors * lanes; at += cache_line / sizeof(T)) {
      __builtin_prefetch(x + at);
    }
  }

  // Streaming part of a line would cost more than fetching it.
  HWY_INLINE bool fills_whole_lines(Rows<T> y) const {
    const auto bytes = (y.stride | (last + lanes)) * sizeof(T);
    return !masked && last == (vectors - 1) * lanes &&
           (reinterpret_cast<std::uintptr_t>(y.data) | bytes) % cache_line == 0;
  }
};

// The column of an entry far enough on for its row of x to arrive in time.
HWY_INLINE std::int64_t column_ahead(const RowBlock& block, std::int64_t entry) {
  return block.columns[std::min(entry + 16, block.last_entry)];
}

// `Stride` is a constant for a plain vector, which saves a multiplication for each entry.
template <class D, int vectors, bool masked, bool prefetches, class T, class Stride>
HWY_NOINLINE void multiply_strip(Rows<T> y, const RowBlock& block, const T* values, const T* x,
                                 Stride stride, std::int64_t width, bool stream_y) {
  // A narrow strip has too few sums to hide the latency of a multiply-add, so it keeps several.
  constexpr int chains = vectors == 1 ? 4 : vectors <= 3 ? 2 : 1;
  constexpr bool by_four = has_line_vectors && vectors <= 4;
  constexpr std::int64_t step = by_four ? 4 : chains;
  const D d;
  const Strip<D, vectors, masked> strip(width);
  const RowBlock rows = block;  // a local, which stores to y can't alias
  const bool streams = vectors >= min_traffic_vectors && stream_y && strip.fills_whole_lines(y);

  std::int64_t e = rows.offsets[0];
  for (std::int64_t r = 0; r < rows.count; ++r) {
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

// Picks the strip of the fewest vectors, at most `vectors` of `lanes`, that covers `width`.
template <std::size_t lanes, int vectors, bool masked, class T>
HWY_INLINE void multiply_fitted(Rows<T> y, const RowBlock& block, const T* values, Rows<const T> x,
                                std::int64_t width, Traffic traffic) {
  using D = hn::CappedTag<T, lanes>;
  if constexpr (vectors > 1) {
    if (width <= static_cast<std::int64_t>(lanes) * (vectors - 1)) {
      return multiply_fitted<lanes, vectors - 1, masked>(y, block, values, x, width, traffic);
    }
  } else if constexpr (lanes > 1) {
    if (!masked && width < static_cast<std::int64_t>(lanes)) {
      return multiply_fitted<lanes / 2, (lanes > 2 ? 2 : 1), false>(y, block, values, x, width,
                                                                    traffic);
    }
  } else if (x.stride == 1) {
    constexpr std::integral_constant<std::int64_t, 1> one;
    return multiply_strip<D, 1, false, false>(y, block, values, x.data, one, width, false);
  }
  if constexpr (vectors >= min_traffic_vectors) {
    if (traffic.prefetch_x) {
      return multiply_strip<D, vectors, masked, true>(y, block, values, x.data, x.stride, width,
                                                      traffic.stream_y);
    }
  }
  multiply_strip<D, vectors, masked, false>(y, block, values, x.data, x.stride, width,
                                            traffic.stream_y);
}

template <std::int64_t lanes, bool masked, class T>
HWY_INLINE void multiply_strips(Rows<T> y, const RowBlock& block, const T* values, Rows<const T> x,
                                std::int64_t width, Traffic traffic) {
  constexpr std::int64_t widest = max_strip_vectors * lanes;
  while (width > 0) {
    // The last two strips share what is left, so that neither is thin.
    std::int64_t strip = std::min(width, widest);
    if (width > widest && width < 2 * widest) strip = (width / lanes + 1) / 2 * lanes;
    multiply_fitted<lanes, max_strip_vectors, masked>(y, block, values, x, strip, traffic);
    y.data += strip;
    x.data += strip;
    width -= strip;
  }
}

template <class T>
void multiply(Rows<T> y, const RowBlock& block, const T* values, Rows<const T> x,
              std::int64_t width, Traffic traffic) {
  constexpr std::int64_t lanes = hn::MaxLanes(hn::ScalableTag<T>());
  if constexpr (has_line_vectors) {
    const bool is_ragged = width < lanes
                               ? (width & (width - 1)) != 0
                               : (width < 4 * lanes ? width | x.stride : x.stride) % lanes != 0;
    if (is_ragged) return multiply_strips<lanes / 2, true>(y, block, values, x, width, traffic);
  }
  multiply_strips<lanes, false>(y, block, values, x, width, traffic);
}

}  // namespace spgrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
