// Sparse × dense, row by row. A strip of an output row stays in registers across the row's entries.
// Each entry loads a row of x, so the limit is the cache that holds x and not the arithmetic.

constexpr int max_strip_vectors = 8;
constexpr std::int64_t max_sorted_length = 6;  // of rows of two cache lines, on average
constexpr std::int64_t min_dot_length = 24;    // to repay adding up the lanes

// How a strip goes through a block. Only the last, which is for one vector, changes a result.
enum class Walk { plain, prefetching, by_length, along_rows };

// A block's values, in the order of its entries.
template <class T>
struct OrderedValues {
  HWY_INLINE OrderedValues(const RowBlock& block, const T* values)
      : origin(reinterpret_cast<std::uintptr_t>(values) - block.offsets[0] * sizeof(T)) {}

  HWY_INLINE const T* at(std::int64_t e) const {
    return reinterpret_cast<const T*>(origin + e * sizeof(T));  // NOLINT(performance-no-int-to-ptr)
  }

  // Where the pattern's first value would be, so that one index serves columns and values. That
  // saves a twentieth on short rows. It may be outside any array, so it isn't a pointer.
  std::uintptr_t origin;
};

template <class Values>
constexpr bool is_permuted = requires(Values values) {
  values.places;
};

// A block as its kernel sees it: a local, which stores to y can't alias. `Stride` is a constant for
// a plain vector, which saves a multiplication for each entry.
template <class S, class Values, class Stride, Walk how, class T = typename S::T>
struct RowWalk {
  using Vector = hn::Vec<typename S::D>;
  static constexpr int vectors = S::vectors;

  S strip;
  std::int64_t first_entry;  // of the block
  std::int64_t last_entry;   // of the pattern
  const std::int32_t* columns;
  Values values;
  const T* x;
  Stride stride;

  HWY_INLINE void prefetch(std::int64_t e) const {
    if constexpr (how == Walk::prefetching)
      S::prefetch(x + columns[std::min(e + prefetch_distance, last_entry)] * stride);
  }

  HWY_INLINE void add(Vector* sums, std::int64_t e) const {
    strip.add(sums, *values.at(e), x + columns[e] * stride);
  }

  // With one column, the lanes run along the row instead.
  HWY_INLINE T dot(std::int64_t& e, std::int64_t end) const {
    const GatherTag<T> d;
    constexpr std::int64_t lanes = hn::MaxLanes(d);
    constexpr int count = 8 / lanes;
    hn::Vec<decltype(d)> sums[count];
    clear(sums);
    while (e + 8 <= end) {
      SPGRAD_UNROLL
      for (auto& sum : sums) {
        sum = hn::MulAdd(hn::LoadU(d, values.at(e)), gather(d, columns + e, x), sum);
        e += lanes;
      }
    }
    SPGRAD_UNROLL
    for (int s = 1; s < count; ++s) sums[0] = hn::Add(sums[0], sums[s]);
    return sum_of_lanes(d, sums[0]);
  }

  template <int chains>
  HWY_INLINE void add_four(Vector* sums, std::int64_t e) const {
    if constexpr (is_permuted<Values>) {
      SPGRAD_UNROLL
      for (int i = 0; i < 4; ++i) add(sums + i % chains * vectors, e + i);
    } else {
      strip.template add_four<chains>(sums, values.at(e), columns + e, x, stride);
    }
  }

  // For a row that is long enough to unroll.
  HWY_INLINE void begin_row(Vector* sums, std::int64_t& e, std::int64_t end) const {
    if constexpr (how == Walk::along_rows) {
      sums[0] = hn::Set(typename S::D(), dot(e, end));
    }
  }
};

// y = the entries from `e` to `end`, times x. It leaves `e` at the end.
template <class Walker, class T>
HWY_INLINE void multiply_row(const Walker& walk, T* y, std::int64_t& e, std::int64_t end,
                             bool streams) {
  constexpr int vectors = Walker::vectors;
  // A narrow strip has too few sums to hide the latency of a multiply-add, so it keeps several.
  constexpr int chains = vectors == 1 ? 4 : vectors <= 3 ? 2 : 1;
  constexpr bool by_four = has_line_vectors && vectors <= 4;
  constexpr std::int64_t step = by_four ? 4 : chains;
  typename Walker::Vector sums[chains * vectors];
  clear(sums);
  if (step > 1 && end - e >= 2 * step) {
    walk.begin_row(sums, e, end);
    for (; e + step <= end; e += step) {
      SPGRAD_UNROLL
      for (int c = 0; c < step; ++c) {
        walk.prefetch(e + c);
        if constexpr (!by_four) walk.add(sums + c * vectors, e + c);
      }
      if constexpr (by_four) walk.template add_four<chains>(sums, e);
    }
    SPGRAD_UNROLL
    for (int s = vectors; s < chains * vectors; ++s) {
      sums[s % vectors] = hn::Add(sums[s % vectors], sums[s]);
    }
  }
  for (; e < end; ++e) {
    walk.prefetch(e);
    walk.add(sums, e);
  }
  walk.strip.store(y, sums, streams);
}

template <Walk how, class S, class T, class Values, class Stride>
HWY_NOINLINE void spmm_strip(const S& strip, Rows<T> y, const RowBlock& block, Values values,
                             const T* x, Stride stride, bool stream_y) {
  const std::int64_t* offsets = block.offsets;
  const std::int64_t first = offsets[0];
  const RowWalk<S, Values, Stride, how> walk{strip, first, block.last_entry, block.columns, values,
                                             x,     stride};
  const bool streams = stream_y && strip.can_stream(y);
  const std::uint8_t* order = block.by_length;
  std::int64_t e = first;
  if constexpr (how == Walk::by_length) {
    // The processor would foresee these reads only if the rows came in order.
    prefetch_lines(offsets, block.count);
    prefetch_lines(block.columns + first, block.entries());
    if constexpr (is_permuted<Values>) {
      prefetch_lines(values.places + first, block.entries());
    } else {
      prefetch_lines(values.at(first), block.entries());
    }
  }
  for (std::int64_t i = 0, count = block.count; i < count; ++i) {
    const std::int64_t r = how == Walk::by_length ? order[i] : i;
    if constexpr (how == Walk::by_length) e = offsets[r];
    multiply_row(walk, y[r], e, offsets[r + 1], streams);
  }
  if (streams) hwy::FlushStream();
}

template <class S, class T, class Values, class Stride>
HWY_INLINE void walk_strip(const S& strip, Rows<T> y, const RowBlock& block, Values values,
                           const T* x, Stride stride, Traffic traffic) {
  auto* kernel = spmm_strip<Walk::plain, S, T, Values, Stride>;
  // A wider strip waits for the cache instead, and loses by jumping about in y.
  if constexpr (S::vectors * S::lanes * sizeof(T) <= 2 * cache_line) {
    constexpr bool is_about_a_line =
        S::vectors * S::lanes * sizeof(T) <= cache_line || S::is_narrow_tail;
    const bool pays = is_about_a_line || block.entries() < max_sorted_length * block.count;
    if (block.by_length != nullptr && pays)
      kernel = spmm_strip<Walk::by_length, S, T, Values, Stride>;
  }
  if constexpr (!std::is_integral_v<Stride>) {
    if (block.entries() >= min_dot_length * block.count)
      kernel = spmm_strip<Walk::along_rows, S, T, Values, Stride>;
  }
  if constexpr (S::vectors >= min_traffic_vectors) {
    if (traffic.prefetch_x) kernel = spmm_strip<Walk::prefetching, S, T, Values, Stride>;
  }
  kernel(strip, y, block, values, x, stride, traffic.stream_y);
}

template <class T>
void spmm(Rows<T> y, const RowBlock& block, const T* values, Rows<const T> x, std::int64_t width,
          Traffic traffic) {
  const OrderedValues<T> ordered(block, values);
  if (width == 1 && x.stride == 1) {
    const Strip<hn::CappedTag<T, 1>, 1, Tail::overlapped> strip(1);
    return walk_strip(strip, y, block, ordered, x.data, std::integral_constant<std::int64_t, 1>(),
                      {});
  }
  const auto multiply = [&](const auto& strip, std::int64_t left) HWY_ATTR {
    walk_strip(strip, Rows<T>{y.data + left, y.stride}, block, ordered, x.data + left, x.stride,
               traffic);
  };
  for_each_strip<T, max_strip_vectors>(width, x.stride, multiply);
}

template <class T>
void spmm_permuted(Rows<T> y, const RowBlock& block, PermutedValues<T> values, Rows<const T> x,
                   std::int64_t width, Traffic traffic) {
  const auto multiply = [&]<class S>(const S& strip, std::int64_t /*left*/) HWY_ATTR {
    if constexpr (S::vectors * S::lanes * sizeof(T) <= max_permuted_row_bytes) {
      walk_strip(strip, y, block, values, x.data, x.stride, traffic);
    }
  };
  static_assert(max_permuted_row_bytes <= max_strip_vectors * HWY_MAX_BYTES);  // so it is one strip
  for_each_strip<T, max_strip_vectors>(width, x.stride, multiply);
}
