// Products with one vector.
//
// x is gathered by plain loads into 128-bit vectors, which is about twice as fast as a gather
// instruction, and several times where microcode has slowed those. Highway can't say that, so these
// are the compiler's own vector types.

template <class T>
struct Quad {
  using Vector [[gnu::vector_size(16)]] = T;
  static constexpr int lanes = 16 / sizeof(T);

  static HWY_INLINE Vector load(const T* values) {
    Vector result;
    std::memcpy(&result, values, sizeof result);
    return result;
  }

  static HWY_INLINE T total(Vector v) {
    if constexpr (lanes == 4) {
      return (v[0] + v[2]) + (v[1] + v[3]);
    } else {
      return v[0] + v[1];
    }
  }

  // x[columns[0...]]. Loads are scarcer than shifts, so columns come 64 bits a time.
  template <class Column>
  static HWY_INLINE Vector gather(const Column* columns, const T* x) {
    static_assert(std::endian::native == std::endian::little);
    constexpr int bits = 8 * sizeof(Column);
    using Word = std::conditional_t<lanes * bits == 32, std::uint32_t, std::uint64_t>;
    constexpr int per_word = sizeof(Word) / sizeof(Column);
    const auto column = [&](int lane) {
      Word word;
      std::memcpy(&word, columns + (lane - lane % per_word), sizeof word);
      return static_cast<Column>(word >> lane % per_word * bits);
    };
    if constexpr (lanes == 4) {
      return Vector{x[column(0)], x[column(1)], x[column(2)], x[column(3)]};
    } else {
      return Vector{x[column(0)], x[column(1)]};
    }
  }
};

// A stencil's elements of x lie side by side, so nothing is gathered.
template <class T, class Column>
HWY_INLINE void add_stencil(T* totals, std::int64_t length, const T* values, const Column* columns,
                            const T* x) {
  const hn::CappedTag<T, RowSlice::height> d;
  for (std::size_t lane = 0; lane < RowSlice::height; lane += hn::MaxLanes(d)) {
    auto sum = hn::LoadU(d, totals + lane);
    for (std::int64_t e = 0; e < length * RowSlice::height; e += RowSlice::height) {
      sum = hn::MulAdd(hn::LoadU(d, values + e + lane), hn::LoadU(d, x + columns[e] + lane), sum);
    }
    hn::StoreU(sum, d, totals + lane);
  }
}

template <class T, class Column>
void spmv_with(T* totals, const SliceRun& run, const T* values, const Column* columns, const T* x) {
  constexpr int lanes = Quad<T>::lanes;
  for (const RowSlice& slice : run.slices) {
    if (slice.is_stencil) {
      add_stencil(totals + slice.rows[0], slice.length, values, columns, x);
      values += std::int64_t{slice.length} * RowSlice::height;
      columns += std::int64_t{slice.length} * RowSlice::height;
      continue;
    }
    typename Quad<T>::Vector sums[RowSlice::height / lanes] = {};
    for (std::int32_t step = slice.length; step > 0; --step) {
      SPGRAD_UNROLL
      for (auto& sum : sums) {
        sum += Quad<T>::load(values) * Quad<T>::gather(columns, x);
        values += lanes;
        columns += lanes;
      }
    }
    SPGRAD_UNROLL
    for (int lane = 0; lane < RowSlice::height; ++lane) {
      totals[slice.rows[lane]] += sums[lane / lanes][lane % lanes];
    }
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
