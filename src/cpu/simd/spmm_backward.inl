// Both gradients of A @ x in one pass over Aᵀ, as in SparseProp (Nikdan et al., ICML 2023). Each
// load of g serves the product Aᵀ @ g and the entry's dot product with x. Every sum is taken in the
// order of spmm or sddmm, so the gradients have the same bits whichever way they are computed.

// Leaves each entry's dot product as a vector of partial sums, which the next strip carries on.
template <class S, bool prefetches, class T = typename S::T>
struct FusedWalk
    : RowWalk<S, PermutedValues<T>, std::int64_t, prefetches ? Walk::prefetching : Walk::plain> {
  using Vector = hn::Vec<typename S::D>;

  T* dots;
  const T* gradient;
  bool is_first_strip;
  Vector own[S::vectors] = {};  // the row's strip of x

  HWY_INLINE void add(Vector* sums, std::int64_t e) const {
    const typename S::D d;
    const T* g = this->x + this->columns[e] * this->stride;
    const Vector factor = hn::Set(d, *this->values.at(e));
    // Its store would otherwise miss the cache when there is no other work to do.
    __builtin_prefetch(gradient + this->values.places[e], 1);
    T* kept = dots + (e - this->first_entry) * S::lanes;
    Vector dot = hn::Zero(d);
    SPGRAD_UNROLL
    for (int v = 0; v < S::vectors; ++v) {
      const Vector part = in_register(hn::LoadU(d, g + v * S::lanes));
      sums[v] = hn::MulAdd(factor, part, sums[v]);
      // Only a width of several strips has any that carries on.
      if (v == 0 && (2 * S::vectors < max_strip_vectors || is_first_strip)) {
        dot = hn::Mul(part, own[0]);
      } else {
        dot = hn::MulAdd(part, own[v], v == 0 ? hn::Load(d, kept) : dot);
      }
    }
    hn::Store(dot, d, kept);
  }

  template <int chains>
  HWY_INLINE void add_four(Vector* sums, std::int64_t e) const {
    SPGRAD_UNROLL
    for (int i = 0; i < 4; ++i) add(sums + i % chains * S::vectors, e + i);
  }
};

template <bool prefetches, class S, class T>
HWY_NOINLINE void backward_strip(const S& strip, const FusedRows<T>& rows, std::int64_t left,
                                 bool stream_y) {
  const RowBlock block = rows.block;
  const Rows<T> y{rows.y.data + left, rows.y.stride};
  const Rows<const T> x{rows.x.data + left, rows.x.stride};
  std::int64_t e = block.offsets[0];
  FusedWalk<S, prefetches> walk{
      {strip, e, block.last_entry, block.columns, rows.values, rows.g.data + left, rows.g.stride},
      rows.scratch,
      rows.values_gradient,
      left == 0};
  const bool streams = stream_y && strip.can_stream(y);
  for (std::int64_t r = 0; r < block.count; ++r) {
    SPGRAD_UNROLL
    for (int v = 0; v < S::vectors; ++v) walk.own[v] = strip.load(x[r], v);
    multiply_row(walk, y[r], e, block.offsets[r + 1], streams);
  }
  if (streams && rows.ends_block) hwy::FlushStream();
}

template <class T>
void spmm_backward(const FusedRows<T>& rows, std::int64_t width, Traffic traffic) {
  const hn::ScalableTag<T> d;
  constexpr std::int64_t lanes = hn::MaxLanes(d);
  const auto multiply = [&]<class S>(const S& strip, std::int64_t left) HWY_ATTR {
    if constexpr (S::lanes == lanes && S::is_plain) {
      (traffic.prefetch_x ? backward_strip<true, S, T>
                          : backward_strip<false, S, T>)(strip, rows, left, traffic.stream_y);
    }
  };
  for_each_strip<T, max_strip_vectors>(width, lanes, multiply);

  constexpr int group = sample_group<T>;
  const std::int64_t count = rows.block.entries();
  const std::uint32_t* places = rows.values.places + rows.block.offsets[0];
  T* gradient = rows.values_gradient;
  for (std::int64_t first = 0; first < count; first += group) {
    hn::Vec<decltype(d)> dots[group];
    SPGRAD_UNROLL
    for (int j = 0; j < group; ++j) {
      dots[j] = hn::Load(d, rows.scratch + std::min(first + j, count - 1) * lanes);
    }
    T totals[group];
    store_totals(d, dots, totals);
    if (first + group <= count) {
      SPGRAD_UNROLL
      for (int j = 0; j < group; ++j) gradient[places[first + j]] = totals[j];
    } else {
      for (std::int64_t e = first; e < count; ++e) gradient[places[e]] = totals[e - first];
    }
  }
}
