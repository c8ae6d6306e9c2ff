// Products with one vector that gather nothing; see Note [Windows].

// With fewer than eight lanes, a shuffle is no faster than loading each element.
template <class T>
constexpr bool has_windows = HWY_MAX_BYTES >= 8 * sizeof(T);

// In gathered entries. Eight lanes mean either doubles, whose idle lanes waste more of the cache,
// or AVX2, which takes two shuffles and a blend.
template <class T>
constexpr double window_step_cost = HWY_MAX_BYTES >= 16 * sizeof(T) ? 3.5 : 4.5;

// Each lane's pick of the two vectors at `window`, or 0 where its pick is negative.
template <class D, class Picks, class T = hn::TFromD<D>>
HWY_INLINE hn::Vec<D> pick(D d, const T* window, Picks picks) {
  const hn::RebindToSigned<D> di;
  const auto low = hn::LoadU(d, window);
  const auto high = hn::LoadU(d, window + hn::MaxLanes(d));
  const auto is_idle = hn::RebindMask(d, hn::Lt(picks, hn::Zero(di)));
#if HWY_TARGET == HWY_AVX3
  // Highway 1.0 has no name for the shuffle of two vectors.
  if constexpr (sizeof(T) == 4) {
    return hn::IfThenZeroElse(is_idle, {_mm512_permutex2var_ps(low.raw, picks.raw, high.raw)});
  } else {
    return hn::IfThenZeroElse(is_idle, {_mm512_permutex2var_pd(low.raw, picks.raw, high.raw)});
  }
#else
  const auto last = hn::Set(di, hn::MaxLanes(d) - 1);
  const auto lanes = hn::IndicesFromVec(d, hn::And(picks, last));
  return hn::IfThenZeroElse(
      is_idle, hn::IfThenElse(hn::RebindMask(d, hn::Gt(picks, last)),
                              hn::TableLookupLanes(high, lanes), hn::TableLookupLanes(low, lanes)));
#endif
}

template <class D>
HWY_INLINE hn::Vec<hn::RebindToSigned<D>> load_picks(D /*d*/, const std::int8_t* picks) {
  const auto bytes = hn::LoadU(hn::Rebind<std::int8_t, D>(), picks);
#if HWY_TARGET == HWY_AVX3
  // Highway 1.0 can't widen eightfold.
  if constexpr (sizeof(hn::TFromD<D>) == 8) return {_mm512_cvtepi8_epi64(bytes.raw)};
#endif
  if constexpr (sizeof(hn::TFromD<D>) == 4) return hn::PromoteTo(hn::RebindToSigned<D>(), bytes);
}

template <class T, class S>
void add_windows(T* totals, const WindowRun& run, const S* values, const T* x) {
  const hn::ScalableTag<T> d;
  constexpr std::size_t lanes = hn::MaxLanes(d);
  const std::int32_t* starts = run.starts;
  const std::int8_t* picks = run.picks;
  const auto add_step = [&](hn::Vec<decltype(d)> sum) HWY_ATTR {
    sum = hn::MulAdd(load_widened(d, values), pick(d, x + *starts++, load_picks(d, picks)), sum);
    values += lanes;
    picks += lanes;
    return sum;
  };
  for (const WindowSlice& slice : run.slices) {
    auto sum = hn::Zero(d);
    auto other = hn::Zero(d);
    std::int32_t left = slice.steps;
    for (; left >= 2; left -= 2) {
      sum = add_step(sum);
      other = add_step(other);
    }
    if (left > 0) sum = add_step(sum);
    sum = hn::Add(sum, other);
    if (slice.is_consecutive) {
      T* out = totals + slice.rows[0];
      hn::StoreU(hn::Add(sum, hn::LoadU(d, out)), d, out);
      continue;
    }
    HWY_ALIGN T sums[lanes];
    hn::Store(sum, d, sums);
    for (std::size_t lane = 0; lane < lanes; ++lane) totals[slice.rows[lane]] += sums[lane];
  }
}

template <class T>
void spmv_windows(T* totals, const WindowRun& run, const void* values,
                  [[maybe_unused]] DType stored, const T* x) {
  if constexpr (std::is_same_v<T, float>) {
    if (stored == DType::float16)
      return add_windows(totals, run, static_cast<const Float16*>(values), x);
    if (stored == DType::bfloat16)
      return add_windows(totals, run, static_cast<const BFloat16*>(values), x);
  }
  add_windows(totals, run, static_cast<const T*>(values), x);
}
