// Dot products at the entries of a pattern, a group at a time, whichever rows they are in.

// Each is taken lane by lane, and most of the work is then to add up its lanes. A group shares
// that: each round packs the halved sums of two vectors into one.
template <class T>
constexpr int sample_group = 32 / sizeof(T);

// Within each 128 bits, the interleaved sums of halves of `a` and `b`, in units of a Lane.
template <class Lane, class D>
HWY_INLINE hn::Vec<D> add_within_blocks(D d, hn::Vec<D> a, hn::Vec<D> b) {
  const hn::Repartition<Lane, D> units;
  const auto low = hn::InterleaveLower(units, hn::BitCast(units, a), hn::BitCast(units, b));
  const auto high = hn::InterleaveUpper(units, hn::BitCast(units, a), hn::BitCast(units, b));
  return hn::Add(hn::BitCast(d, low), hn::BitCast(d, high));
}

// Stores the sum of the 128-bit blocks of `a`, and then that of `b`.
template <class D, class T>
HWY_INLINE void store_block_sums(D d, hn::Vec<D> a, hn::Vec<D> b, T* out) {
  constexpr std::size_t bytes = hn::MaxLanes(D()) * sizeof(T);
  if constexpr (bytes == 16) {
    hn::StoreU(a, d, out);
    hn::StoreU(b, d, out + hn::MaxLanes(d));
  } else if constexpr (bytes == 32) {
    hn::StoreU(hn::Add(hn::ConcatLowerLower(d, b, a), hn::ConcatUpperUpper(d, b, a)), d, out);
  } else {
    const hn::Half<D> half;
    const auto both = hn::Add(hn::ConcatLowerLower(d, b, a), hn::ConcatUpperUpper(d, b, a));
    store_block_sums(half, hn::LowerHalf(half, both), hn::UpperHalf(half, both), out);
  }
}

// out[j] = the sum of the lanes of sums[j].
template <class D, class T>
HWY_INLINE void store_totals(D d, const hn::Vec<D>* sums, T* out) {
  const auto pair = [&](int j) HWY_ATTR { return add_within_blocks<T>(d, sums[j], sums[j + 1]); };
  if constexpr (sizeof(T) == 4) {
    store_block_sums(d, add_within_blocks<double>(d, pair(0), pair(2)),
                     add_within_blocks<double>(d, pair(4), pair(6)), out);
  } else {
    store_block_sums(d, pair(0), pair(2), out);
  }
}

// The vectors that a dot product takes. The loop over a few would cost as much as they do.
enum class Depth { masked, one, two, any };

// One group of entries. With `one_row`, each load of u serves all of them. Of the first vector only
// the `head` counts, and whole vectors follow that; see Note [Overlapping tails].
template <class D, Depth vectors, bool one_row, class T>
HWY_INLINE void sample_entries(T* out, const std::uint8_t* rows, const std::int32_t* columns,
                               Rows<const T> u, Rows<const T> v, std::int64_t depth,
                               std::int64_t head) {
  constexpr std::int64_t lanes = hn::MaxLanes(D());
  constexpr int step = 4;  // more pointers than this would spill
  const D d;
  const auto in_head = hn::FirstN(d, head);
  const std::int64_t rest = vectors == Depth::any   ? depth - head
                            : vectors == Depth::two ? lanes
                                                    : 0;
  const auto load_head = [&](const T* row) HWY_ATTR {
    return vectors == Depth::masked ? hn::MaskedLoad(in_head, d, row) : hn::LoadU(d, row);
  };
  hn::Vec<D> sums[sample_group<T>];
  SPGRAD_UNROLL
  for (int first = 0; first < sample_group<T>; first += step) {
    const T* left[step];
    const T* right[step];
    SPGRAD_UNROLL
    for (int j = 0; j < step; ++j) {
      left[j] = u[rows[one_row ? 0 : first + j]];
      right[j] = v[columns[first + j]];
      sums[first + j] = hn::Mul(load_head(left[j]), load_head(right[j]));
      if (vectors >= Depth::two) sums[first + j] = hn::IfThenElseZero(in_head, sums[first + j]);
    }
    for (std::int64_t k = head; k < head + rest; k += lanes) {
      SPGRAD_UNROLL
      for (int j = 0; j < step; ++j) {
        auto& sum = sums[first + j];
        sum = hn::MulAdd(hn::LoadU(d, left[j] + k), hn::LoadU(d, right[j] + k), sum);
      }
    }
  }
  store_totals(d, sums, out);
}

template <class D, Depth vectors, class T>
HWY_NOINLINE void sample_block(T* out, const SampledEntries& entries, Rows<const T> u,
                               Rows<const T> v, std::int64_t depth) {
  constexpr std::int64_t lanes = hn::MaxLanes(D());
  constexpr int group = sample_group<T>;
  const std::int64_t head = (depth - 1) % lanes + 1;
  const auto [count, rows, columns] = entries;
  if (count == 0) return;
  // On short rows the test for one row would be mispredicted more often than it pays.
  const bool long_rows = count >= 4 * group * (rows[count - 1] - rows[0] + 1);
  std::int64_t e = 0;
  for (; e + group <= count; e += group) {
    if (long_rows && rows[e] == rows[e + group - 1]) {
      sample_entries<D, vectors, true>(out + e, rows + e, columns + e, u, v, depth, head);
    } else {
      sample_entries<D, vectors, false>(out + e, rows + e, columns + e, u, v, depth, head);
    }
  }
  if (e == count) return;

  // The last group repeats its last entry.
  std::uint8_t last_rows[group];
  std::int32_t last_columns[group];
  T totals[group];
  for (int j = 0; j < group; ++j) {
    last_rows[j] = rows[std::min(e + j, count - 1)];
    last_columns[j] = columns[std::min(e + j, count - 1)];
  }
  sample_entries<D, vectors, false>(totals, last_rows, last_columns, u, v, depth, head);
  std::copy_n(totals, count - e, out + e);
}

template <class T, std::size_t lanes = hn::MaxLanes(hn::ScalableTag<T>())>
void sddmm(T* out, const SampledEntries& entries, Rows<const T> u, Rows<const T> v,
           std::int64_t depth) {
  using D = hn::CappedTag<T, lanes>;
  constexpr auto whole = static_cast<std::int64_t>(lanes);
  if constexpr (lanes == HWY_MAX_BYTES / sizeof(T)) {
    if (depth > 2 * whole) return sample_block<D, Depth::any>(out, entries, u, v, depth);
  }
  if (depth > whole) return sample_block<D, Depth::two>(out, entries, u, v, depth);
  if (depth == whole) return sample_block<D, Depth::one>(out, entries, u, v, depth);
  // A masked cache line would straddle two, so only half of one beats a pair of narrower vectors.
  if constexpr (has_line_vectors && 2 * lanes * sizeof(T) == cache_line) {
    if (2 * depth > whole) return sample_block<D, Depth::masked>(out, entries, u, v, depth);
  }
  if constexpr (lanes * sizeof(T) > 16) {
    sddmm<T, lanes / 2>(out, entries, u, v, depth);
  } else {
    portable::sddmm(out, entries, u, v, depth);
  }
}

// Read as real numbers, u · v gives the terms of the real part, and u · v with v's pairs swapped
// those of the imaginary part.
template <class T, std::size_t lanes = HWY_MAX_BYTES / sizeof(T)>
void complex_sddmm(T* out, const SampledEntries& entries, Rows<const T> u, Rows<const T> v,
                   std::int64_t depth) {
  constexpr auto step = static_cast<std::int64_t>(lanes);
  if constexpr (lanes * sizeof(T) > 16) {
    if (depth < step) return complex_sddmm<T, lanes / 2>(out, entries, u, v, depth);
  }
  if (depth < step) return portable::sddmm(out, entries, u, v, depth);
  using Real = decltype(T::re);
  constexpr int group = sample_group<Real> / 2;
  const hn::CappedTag<Real, 2 * lanes> d;
  const std::int64_t head = (depth - 1) % step + 1;
  const auto in_head = hn::FirstN(d, 2 * head);
  for (std::int64_t first = 0; first < entries.count; first += group) {
    hn::Vec<decltype(d)> sums[2 * group];
    SPGRAD_UNROLL
    for (int j = 0; j < group; ++j) {
      const std::int64_t e = std::min(first + j, entries.count - 1);
      const T* left = u[entries.rows[e]];
      const T* right = v[entries.columns[e]];
      const auto load = [&](const T* at)
                            HWY_ATTR { return hn::LoadU(d, reinterpret_cast<const Real*>(at)); };
      auto straight = hn::IfThenElseZero(in_head, hn::Mul(load(left), load(right)));
      auto crossed = hn::IfThenElseZero(in_head, hn::Mul(load(left), hn::Reverse2(d, load(right))));
      for (std::int64_t k = head; k < depth; k += step) {
        straight = hn::MulAdd(load(left + k), load(right + k), straight);
        crossed = hn::MulAdd(load(left + k), hn::Reverse2(d, load(right + k)), crossed);
      }
      sums[2 * j] = hn::OddEven(hn::Neg(straight), straight);
      sums[2 * j + 1] = crossed;
    }
    Real totals[2 * group];
    store_totals(d, sums, totals);
    for (int j = 0; j < group && first + j < entries.count; ++j) {
      out[first + j] = {totals[2 * j], totals[2 * j + 1]};
    }
  }
}
