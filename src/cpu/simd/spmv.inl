// Products with one vector.
//
// x is gathered by plain loads, which is about twice as fast as a gather instruction, and several
// times where microcode has slowed those.

// At most 256 bits, beyond which putting the vector together costs what its width saves.
template <class T>
using GatherTag = hn::CappedTag<T, 32 / sizeof(T)>;

// x[columns[0...]]. Loads are scarcer than shifts, so columns come 64 bits a time.
template <class D, class Column, class T>
HWY_INLINE hn::Vec<D> gather(D d, const Column* columns, const T* x) {
  constexpr int lanes = hn::MaxLanes(D());
  if constexpr (lanes * sizeof(T) > 16) {
    const hn::Half<D> half;
    return hn::Combine(d, gather(half, columns + lanes / 2, x), gather(half, columns, x));
  } else {
    static_assert(std::endian::native == std::endian::little);
    constexpr int bits = 8 * sizeof(Column);
    using Word = std::conditional_t<lanes * bits == 32, std::uint32_t, std::uint64_t>;
    constexpr int per_word = sizeof(Word) / sizeof(Column);
    const auto element = [&](int lane) {
      Word word;
      std::memcpy(&word, columns + (lane - lane % per_word), sizeof word);
      return x[static_cast<std::make_unsigned_t<Column>>(word >> lane % per_word * bits)];
    };
    // Highway can't say this, so it is the compiler's own vector.
    using Raw = decltype(hn::Zero(d).raw);
    if constexpr (lanes == 4) {
      return hn::Vec<D>{Raw{element(0), element(1), element(2), element(3)}};
    } else {
      return hn::Vec<D>{Raw{element(0), element(1)}};
    }
  }
}

template <class D>
HWY_INLINE auto sum_of_lanes(D d, hn::Vec<D> v) {
  if constexpr (hn::MaxLanes(D()) * sizeof(hn::TFromD<D>) > 16) {
    const hn::Half<D> half;
    return sum_of_lanes(half, hn::Add(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
  } else {
    return hn::GetLane(hn::SumOfLanes(d, v));
  }
}

// A large stencil waits for its values, as the processor's own prefetching falls behind.
constexpr std::size_t stencil_prefetch_bytes = 2048;

// A stencil's elements of x lie side by side, so nothing is gathered, and only the first lane's
// columns are stored.
template <class T, class Column>
HWY_INLINE void add_stencil(T* totals, std::int64_t length, const T* values, const Column* columns,
                            const T* x) {
  const hn::CappedTag<T, RowSlice::height> d;
  for (std::size_t lane = 0; lane < RowSlice::height; lane += hn::MaxLanes(d)) {
    auto sum = hn::LoadU(d, totals + lane);
    for (std::int64_t step = 0; step < length; ++step) {
      __builtin_prefetch(values + step * RowSlice::height + stencil_prefetch_bytes / sizeof(T));
      const auto entries = hn::LoadU(d, values + step * RowSlice::height + lane);
      sum = hn::MulAdd(entries, hn::LoadU(d, x + columns[step] + lane), sum);
    }
    hn::StoreU(sum, d, totals + lane);
  }
}

template <class T, class Column>
void spmv_with(T* totals, const SliceRun& run, const T* values, const Column* columns, const T* x) {
  const GatherTag<T> d;
  constexpr int lanes = hn::MaxLanes(d);
  for (const RowSlice& slice : run.slices) {
    if (slice.is_stencil) {
      add_stencil(totals + slice.rows[0], slice.length, values, columns, x);
      values += std::int64_t{slice.length} * RowSlice::height;
      columns += slice.length;
      continue;
    }
    hn::Vec<decltype(d)> sums[RowSlice::height / lanes];
    clear(sums);
    for (std::int32_t step = slice.length; step > 0; --step) {
      SPGRAD_UNROLL
      for (auto& sum : sums) {
        sum = hn::MulAdd(hn::LoadU(d, values), gather(d, columns, x), sum);
        values += lanes;
        columns += lanes;
      }
    }
    HWY_ALIGN T dots[RowSlice::height];
    SPGRAD_UNROLL
    for (int lane = 0; lane < RowSlice::height; lane += lanes)
      hn::Store(sums[lane / lanes], d, dots + lane);
    SPGRAD_UNROLL
    for (int lane = 0; lane < RowSlice::height; ++lane) totals[slice.rows[lane]] += dots[lane];
  }
  for (const std::uint8_t row : run.leftover_rows) totals[row] += *values++ * x[*columns++];
}

template <class T>
void spmv(T* totals, const SliceRun& run, const T* values, const T* x) {
  if (run.narrow_columns != nullptr) {
    spmv_with(totals, run, values, run.narrow_columns, x);
  } else {
    spmv_with(totals, run, values, run.wide_columns, x);
  }
}

// The plain loop, for the compiler to vectorise at this instruction set's width.
template <class T>
HWY_FLATTEN void finish(Rows<T> y, std::int64_t rows, std::int64_t width, const Epilogue& how,
                        std::int64_t first_row) {
  portable::finish(y, rows, width, how, first_row);
}
