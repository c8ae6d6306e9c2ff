// The part of a row that sparse × dense keeps in registers.

// Note [Overlapping tails]. A width that isn't a whole number of vectors ends with a vector that
// overlaps the one before it, and a width below one vector uses narrower ones. So nothing is
// padded, and no byte outside an operand is touched.

// Where a vector is a whole cache line, each unaligned one straddles two. Such rows take vectors of
// half the size, and as masks are free on those CPUs, the last one is masked instead.
constexpr bool has_line_vectors = HWY_TARGET <= HWY_AVX3 && HWY_ARCH_X86;

constexpr std::int64_t max_strip_vectors = 8;

constexpr int min_traffic_vectors = 2;  // one vector is at most a cache line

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

  HWY_INLINE hn::Vec<D> load(const T* x, int v) const {
    return masked && v == vectors - 1 ? hn::MaskedLoad(tail, D(), x + start(v))
                                      : hn::LoadU(D(), x + start(v));
  }

  HWY_INLINE void add_multiple(hn::Vec<D>* sums, hn::Vec<D> factor, const T* x) const {
    SPGRAD_UNROLL
    for (int v = 0; v < vectors; ++v) sums[v] = hn::MulAdd(factor, load(x, v), sums[v]);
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
