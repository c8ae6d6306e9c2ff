// Dot products at the entries of a pattern, four at a time, whichever rows they are in.

constexpr int sample_group = 4;

// Adds the halves of a vector until 128 bits are left.
template <class D>
HWY_INLINE auto fold_to_128(D d, hn::Vec<D> v) {
  if constexpr (hn::MaxLanes(D()) * sizeof(hn::TFromD<D>) > 16) {
    const hn::Half<decltype(d)> half;
    return fold_to_128(half, hn::Add(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
  } else {
    return v;
  }
}

// The sums of neighbouring lanes of `low`, then those of `high`.
template <class D>
HWY_INLINE hn::Vec<D> add_pairs(D d, hn::Vec<D> low, hn::Vec<D> high) {
  return hn::Add(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low));
}

// out[j] = the sum of the lanes of sums[j].
template <class D, class T>
HWY_INLINE void store_totals(D d, const hn::Vec<D>* sums, T* out) {
  const hn::Full128<T> d128;
  const auto low = add_pairs(d128, fold_to_128(d, sums[0]), fold_to_128(d, sums[1]));
  const auto high = add_pairs(d128, fold_to_128(d, sums[2]), fold_to_128(d, sums[3]));
  if constexpr (sizeof(T) == 4) {
    hn::StoreU(add_pairs(d128, low, high), d128, out);
  } else {
    hn::StoreU(low, d128, out);
    hn::StoreU(high, d128, out + 2);
  }
}

// One group of entries. With `one_row`, each load of u serves all of them.
template <class D, bool one_row, class T>
HWY_INLINE void sample_entries(T* out, const std::uint8_t* rows, const std::int32_t* columns,
                               Rows<const T> u, Rows<const T> v, std::int64_t depth,
                               hn::Mask<D> counted_twice) {
  constexpr std::int64_t lanes = hn::MaxLanes(D());
  const D d;
  const T* left[sample_group];
  const T* right[sample_group];
  hn::Vec<D> sums[sample_group];
  // The last vector comes first, less the lanes that others cover; see Note [Overlapping tails].
  const std::int64_t last = depth - lanes;
  SPGRAD_UNROLL
  for (int j = 0; j < sample_group; ++j) {
    left[j] = u[rows[one_row ? 0 : j]];
    right[j] = v[columns[j]];
    const auto product = hn::Mul(hn::LoadU(d, left[j] + last), hn::LoadU(d, right[j] + last));
    sums[j] = hn::IfThenZeroElse(counted_twice, product);
  }
  for (std::int64_t k = 0; k < last; k += lanes) {
    SPGRAD_UNROLL
    for (int j = 0; j < sample_group; ++j) {
      sums[j] = hn::MulAdd(hn::LoadU(d, left[j] + k), hn::LoadU(d, right[j] + k), sums[j]);
    }
  }
  store_totals(d, sums, out);
}

template <class T, std::size_t lanes = hn::MaxLanes(hn::ScalableTag<T>())>
void sddmm(T* out, const RowBlock& block, const std::uint8_t* entry_rows, Rows<const T> u,
           Rows<const T> v, std::int64_t depth) {
  if (depth < static_cast<std::int64_t>(lanes)) {
    if constexpr (lanes * sizeof(T) > 16) {
      return sddmm<T, lanes / 2>(out, block, entry_rows, u, v, depth);
    } else {
      return portable::sddmm(out, block, entry_rows, u, v, depth);
    }
  }
  using D = hn::CappedTag<T, lanes>;
  const auto counted_twice = hn::FirstN(D(), (lanes - depth % lanes) % lanes);
  const std::int32_t* columns = block.columns;
  const std::int64_t end = block.offsets[block.count];
  std::int64_t e = block.offsets[0];
  // On short rows the test for one row would be mispredicted more often than it pays.
  const bool long_rows = end - e >= 16 * block.count;
  for (; e + sample_group <= end; e += sample_group) {
    if (long_rows && entry_rows[e] == entry_rows[e + sample_group - 1]) {
      sample_entries<D, true>(out + e, entry_rows + e, columns + e, u, v, depth, counted_twice);
    } else {
      sample_entries<D, false>(out + e, entry_rows + e, columns + e, u, v, depth, counted_twice);
    }
  }
  if (e == end) return;

  // The last group repeats its last entry.
  std::uint8_t last_rows[sample_group];
  std::int32_t last_columns[sample_group];
  T totals[sample_group];
  for (int j = 0; j < sample_group; ++j) {
    last_rows[j] = entry_rows[std::min(e + j, end - 1)];
    last_columns[j] = columns[std::min(e + j, end - 1)];
  }
  sample_entries<D, false>(totals, last_rows, last_columns, u, v, depth, counted_twice);
  for (int j = 0; j < sample_group && e + j < end; ++j) out[e + j] = totals[j];
}
