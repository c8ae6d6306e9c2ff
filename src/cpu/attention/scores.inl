// q · k at a block's entries: a vector of them at a time, whichever rows they are in. Unlike the
// general SDDMM, it is unrolled for the depths that heads usually have.

constexpr int any_depth = 0;

// For a depth of so many whole vectors, or any of at least one.
template <class D, int vectors, bool prefetches, class T = hn::TFromD<D>>
struct DotProducts {
  static constexpr std::int64_t lanes = hn::MaxLanes(D());

  Rows<const T> q, k;
  std::int64_t depth;

  // The product of one query and one key, whose lanes are still to be added up.
  HWY_INLINE hn::Vec<D> of(const std::uint8_t* row, const std::int32_t* column) const {
    const D d;
    const T* left = q[*row];
    const T* right = k[*column];
    if constexpr (prefetches) {
      const T* coming = k[column[prefetch_distance]];
      const std::int64_t length = vectors == any_depth ? depth : vectors * lanes;
      for (std::int64_t c = 0; c < length; c += cache_line / sizeof(T))
        __builtin_prefetch(coming + c);
    }
    auto sum = hn::Mul(hn::LoadU(d, left), hn::LoadU(d, right));
    if constexpr (vectors == any_depth) {
      // Of the first vector only the head counts; see Note [Overlapping tails].
      const std::int64_t head = (depth - 1) % lanes + 1;
      sum = hn::IfThenElseZero(hn::FirstN(d, head), sum);
      for (std::int64_t c = head; c < depth; c += lanes)
        sum = hn::MulAdd(hn::LoadU(d, left + c), hn::LoadU(d, right + c), sum);
    } else {
      SPGRAD_UNROLL
      for (std::int64_t c = lanes; c < vectors * lanes; c += lanes)
        sum = hn::MulAdd(hn::LoadU(d, left + c), hn::LoadU(d, right + c), sum);
    }
    return sum;
  }

  // Those of `count` entries side by side, each in lanes / count lanes.
  template <int count>
  HWY_INLINE hn::Vec<D> packed(const std::uint8_t* rows, const std::int32_t* columns) const {
    if constexpr (count == 1) {
      return of(rows, columns);
    } else {
      const auto low = packed<count / 2>(rows, columns);
      const auto high = packed<count / 2>(rows + count / 2, columns + count / 2);
      return hn::Add(hn::ConcatEven(D(), high, low), hn::ConcatOdd(D(), high, low));
    }
  }
};

template <class D, int vectors, bool prefetches, class T>
HWY_NOINLINE void score_groups(const AttentionBlock<T>& block) {
  constexpr std::int64_t lanes = hn::MaxLanes(D());
  constexpr std::int64_t reach = lanes + (prefetches ? prefetch_distance : 0);
  const DotProducts<D, vectors, prefetches> products{block.q, block.k, block.depth};
  const std::int64_t count = block.block.entries();
  const std::int64_t columns_left = block.block.last_entry + 1 - block.block.offsets[0];
  const std::uint8_t* const all_rows = block.entry_rows;
  const std::int32_t* const all_columns = block.block.columns + block.block.offsets[0];
  T* const scores = block.weights;

  std::uint8_t last_rows[lanes];
  std::int32_t last_columns[reach];
  for (std::int64_t e = 0; e < count; e += lanes) {
    const std::uint8_t* rows = all_rows + e;
    const std::int32_t* columns = all_columns + e;
    if (HWY_UNLIKELY(e + lanes > count || e + reach > columns_left)) {
      // A group at the end repeats its last entry.
      for (std::int64_t j = 0; j < reach; ++j) {
        const std::int64_t entry = std::min(j, count - 1 - e);
        if (j < lanes) last_rows[j] = rows[entry];
        last_columns[j] = columns[entry];
      }
      rows = last_rows;
      columns = last_columns;
    }
    hn::Store(products.template packed<lanes>(rows, columns), D(), scores + e);
  }
}

template <class D, int vectors, class T>
void score_at_depth(const AttentionBlock<T>& block) {
  if (block.prefetch_k) return score_groups<D, vectors, true>(block);
  score_groups<D, vectors, false>(block);
}

// Puts the scores in `weights`.
template <class T, std::size_t lanes = hn::MaxLanes(hn::ScalableTag<T>())>
void score(const AttentionBlock<T>& block) {
  using D = hn::CappedTag<T, lanes>;
  constexpr auto vector = static_cast<std::int64_t>(lanes);
  if (block.depth == vector) return score_at_depth<D, 1>(block);
  if constexpr (lanes == hn::MaxLanes(hn::ScalableTag<T>())) {
    if (block.depth == 2 * vector) return score_at_depth<D, 2>(block);
    if (block.depth == 4 * vector) return score_at_depth<D, 4>(block);
    if (block.depth == 8 * vector) return score_at_depth<D, 8>(block);
    if (block.depth > vector) return score_at_depth<D, any_depth>(block);
  }
  if constexpr (lanes * sizeof(T) > 16) {
    score<T, lanes / 2>(block);
  } else {
    const RowBlock& rows = block.block;
    sparse_kernels<T>().sddmm(block.weights,
                              {rows.entries(), block.entry_rows, rows.columns + rows.offsets[0]},
                              block.q, block.k, block.depth);
  }
}
