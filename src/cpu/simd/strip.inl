// The part of a row that sparse × dense keeps in registers.

// Note [Overlapping tails]. A width that isn't a whole number of vectors ends with a vector that
// overlaps the one before it, and a width below one vector uses narrower ones. So nothing is
// padded, and no byte outside an operand is touched.

constexpr int min_traffic_vectors = 2;  // one vector is at most a cache line

// How a strip ends. The last two are for vectors that are cache lines.
enum class Tail { overlapped, masked, quarter };

// A quarter of a vector, followed by zeros.
template <class D, class Quarter>
HWY_INLINE hn::Vec<D> widen_tail(D d, Quarter quarter) {
#if HWY_TARGET == HWY_AVX3
  // Highway would take two steps, and GCC wouldn't see that the load has done both.
  if constexpr (sizeof(hn::TFromD<D>) == 4) return {_mm512_zextps128_ps512(quarter.raw)};
  if constexpr (sizeof(hn::TFromD<D>) == 8) return {_mm512_zextpd128_pd512(quarter.raw)};
#endif
  return hn::ZeroExtendVector(d, hn::ZeroExtendVector(hn::Half<D>(), quarter));
}

template <class T>
HWY_INLINE void prefetch_lines(const T* data, std::int64_t count) {
  for (std::int64_t at = 0; at < count; at += cache_line / sizeof(T)) __builtin_prefetch(data + at);
}

// The part of one row of x or y that a strip covers.
template <class Tag, int count, Tail ending>
struct Strip {
  using D = Tag;
  using T = hn::TFromD<D>;
  static constexpr int vectors = count;
  static constexpr bool masked = ending == Tail::masked;
  static constexpr bool is_narrow_tail = ending == Tail::quarter;
  static constexpr bool is_plain = ending == Tail::overlapped;
  static constexpr std::int64_t lanes = hn::MaxLanes(D());
  using TailTag = hn::CappedTag<T, is_narrow_tail ? lanes / 4 : lanes>;

  std::int64_t last;  // where the last vector starts
  hn::Mask<D> tail;   // its lanes, if it is masked

  explicit HWY_INLINE Strip(std::int64_t width)
      : last(masked ? (vectors - 1) * lanes : width - hn::MaxLanes(TailTag())),
        tail(hn::FirstN(D(), width - last)) {}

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

  HWY_INLINE hn::Vec<D> load(const T* x, int v) const {
    if constexpr (is_narrow_tail) {
      if (v == vectors - 1) return widen_tail(D(), hn::LoadU(TailTag(), x + last));
    }
    return masked && v == vectors - 1 ? hn::MaskedLoad(tail, D(), x + start(v))
                                      : hn::LoadU(D(), x + start(v));
  }

  HWY_INLINE void add_multiple(hn::Vec<D>* sums, hn::Vec<D> factor, const T* x) const {
    SPGRAD_UNROLL
    for (int v = 0; v < vectors; ++v) sums[v] = hn::MulAdd(factor, load(x, v), sums[v]);
  }

  HWY_INLINE void store(T* y, const hn::Vec<D>* sums) const {
    SPGRAD_UNROLL
    for (int v = 0; v < vectors - int{!is_plain}; ++v) hn::StoreU(sums[v], D(), y + start(v));
    if constexpr (masked) hn::BlendedStore(sums[vectors - 1], tail, D(), y + start(vectors - 1));
    if constexpr (is_narrow_tail) {
      hn::StoreU(hn::LowerHalf(hn::LowerHalf(sums[vectors - 1])), TailTag(), y + last);
    }
  }

  // The same, or past the cache if `streams`, which must come from `can_stream`.
  HWY_INLINE void store(T* y, const hn::Vec<D>* sums, bool streams) const {
    if (!streams) return store(y, sums);
    SPGRAD_UNROLL
    for (int v = 0; v < vectors; ++v) hn::Stream(sums[v], D(), y + v * lanes);
  }

  static HWY_INLINE void prefetch(const T* x) {
    SPGRAD_UNROLL
    for (std::int64_t at = 0; at < vectors * lanes; at += cache_line / sizeof(T)) {
      __builtin_prefetch(x + at);
    }
  }

  // Streaming part of a line would cost more than fetching it.
  HWY_INLINE bool can_stream(Rows<T> y) const {
    const auto bytes = (y.stride | (last + lanes)) * sizeof(T);
    return vectors >= min_traffic_vectors && is_plain && last == (vectors - 1) * lanes &&
           (reinterpret_cast<std::uintptr_t>(y.data) | bytes) % cache_line == 0;
  }
};

template <class Vector, std::size_t count>
HWY_INLINE void clear(Vector (&sums)[count]) {
  SPGRAD_UNROLL
  for (auto& sum : sums) sum = hn::Zero(hn::DFromV<Vector>());
}

// GCC would otherwise repeat the load in each multiply-add that uses it.
template <class Vector>
HWY_INLINE Vector in_register(Vector vector) {
#if HWY_ARCH_X86 && !defined(__clang__)
  auto raw = vector.raw;
  asm("" : "+v"(raw));
  return Vector{raw};
#else
  return vector;
#endif
}

// Calls kernel(strip, left) with the strip of the fewest vectors, at most `vectors` of `lanes`,
// that covers `width`.
template <class T, std::size_t lanes, int vectors, bool masked, class Kernel>
HWY_INLINE void fit_strip(std::int64_t left, std::int64_t width, const Kernel& kernel) {
  if constexpr (vectors > 1) {
    if (width <= static_cast<std::int64_t>(lanes) * (vectors - 1)) {
      return fit_strip<T, lanes, vectors - 1, masked>(left, width, kernel);
    }
  } else if constexpr (lanes > 1 && !masked) {
    // With masks, only a power of two gets this far.
    constexpr int halves = lanes > 2 && !has_line_vectors ? 2 : 1;
    if (width < static_cast<std::int64_t>(lanes)) {
      return fit_strip<T, lanes / 2, halves, false>(left, width, kernel);
    }
  }
  kernel(Strip < hn::CappedTag<T, lanes>, vectors,
         masked ? Tail::masked : Tail::overlapped > (width), left);
}

// Covers `width` columns of an x with this stride by strips of at most `max_vectors`.
template <class T, int max_vectors, class Kernel>
HWY_INLINE void for_each_strip(std::int64_t width, std::int64_t stride, const Kernel& kernel) {
  constexpr std::int64_t lanes = hn::MaxLanes(hn::ScalableTag<T>());
  if constexpr (has_line_vectors) {
    if (width > lanes && width <= lanes + lanes / 4) {
      return kernel(Strip<hn::ScalableTag<T>, 2, Tail::quarter>(width), 0);
    }
    if (stride % lanes == 0 && width % lanes != 0 && width < max_padded_lines * lanes) {
      return fit_strip<T, lanes, max_padded_lines, true>(0, width, kernel);
    }
    // In a narrow strip, loads that straddle cache lines cost more than half-width vectors do.
    const bool is_ragged = width < lanes ? !std::has_single_bit(static_cast<std::uint64_t>(width))
                                         : width % lanes != 0 || stride % lanes != 0;
    if (is_ragged && width <= 2 * lanes) return fit_strip<T, lanes / 2, 4, true>(0, width, kernel);
  }
  constexpr std::int64_t widest = max_vectors * lanes;
  for (std::int64_t left = 0; left < width;) {
    // The last two strips share what is left, so that neither is thin.
    const std::int64_t rest = width - left;
    const bool is_last_but_one = rest > widest && rest < 2 * widest;
    const std::int64_t strip =
        is_last_but_one ? (rest / lanes + 1) / 2 * lanes : std::min(rest, widest);
    fit_strip<T, lanes, max_vectors, false>(left, strip, kernel);
    left += strip;
  }
}
