// Sparse × dense by tiles; see Note [Row tiles].

// Hands out the columns and values of tiles in their order.
template <class Entries>
struct TileReader;

template <class T, class Column>
struct TileReader<PackedEntries<T, Column>> {
  static constexpr bool has_common = false;
  static constexpr bool can_look_ahead = sizeof(Column) > 1;  // a narrow band is in the cache
  PackedEntries<T, Column> at;

  HWY_INLINE void begin(const Tile& /*tile*/) {}
  HWY_INLINE std::int64_t next_column() { return *at.columns++; }
  HWY_INLINE T next_value() { return *at.values++; }
  HWY_INLINE std::int64_t column_ahead() const { return at.columns[prefetch_distance]; }
};

template <class T>
struct TileReader<PlacedEntries<T>> {
  static constexpr bool has_common = true;
  static constexpr bool can_look_ahead = false;
  PlacedEntries<T> at;
  const std::int32_t* columns = nullptr;
  const T* values = nullptr;

  HWY_INLINE void begin(const Tile& tile) {
    columns = at.columns + (at.offsets[tile.rows[0]] - at.offsets[0]);
    values = values_of(tile.rows[0]);
  }
  HWY_INLINE const T* values_of(std::int64_t row) const {
    return at.values + (at.offsets[row] - at.offsets[0]);
  }
  HWY_INLINE std::int64_t next_column() const { return columns[*at.places]; }
  HWY_INLINE T next_value() { return values[*at.places++]; }
};

// The sums of one tile. A strip of one vector keeps two sets, to hide a multiply-add's latency.
template <class S, class Reader, class T = typename S::T>
struct TileSums {
  using D = typename S::D;
  static constexpr int vectors = S::vectors;
  static constexpr int height = Tile::height;
  static constexpr int chains = vectors == 1 ? 2 : 1;

  static constexpr bool can_prefetch = Reader::can_look_ahead && vectors >= min_traffic_vectors;
  // A broadcast of the widest vectors costs as much as a load of x, so one serves all three rows.
  static constexpr bool shares_value_loads =
      !Reader::has_common && sizeof(T) == 4 && S::lanes * sizeof(T) == cache_line;

  const S& strip;
  Reader& reader;
  Rows<const T> x;
  bool prefetches;
  hn::Vec<D> sums[chains * height * vectors] = {};

  // One load of x, for each row of the mask.
  template <unsigned mask>
  HWY_INLINE void add_column(int chain, const T* row, const hn::Vec<D>* factors) {
    SPGRAD_UNROLL
    for (int v = 0; v < vectors; ++v) {
      auto part = strip.load(row, v);
      if constexpr (!std::has_single_bit(mask)) part = in_register(part);
      SPGRAD_UNROLL
      for (int r = 0; r < height; ++r) {
        auto& sum = sums[(chain * height + r) * vectors + v];
        if ((mask >> r & 1) != 0) sum = hn::MulAdd(factors[r], part, sum);
      }
    }
  }

  HWY_INLINE const T* next_row_of_x() {
    if constexpr (can_prefetch) {
      if (prefetches) S::prefetch(x[reader.column_ahead()]);
    }
    return x[reader.next_column()];
  }

  template <int r>
  HWY_INLINE void add_to_row(int chain, hn::Vec<D> values) {
    hn::Vec<D> factors[height] = {};
    factors[r] = hn::Broadcast<r>(values);
    add_column<1U << r>(chain, next_row_of_x(), factors);
  }

  template <unsigned mask>
  HWY_INLINE void add_step(int chain) {
    if constexpr (mask == 0 && shares_value_loads) {
      const auto values = hn::LoadDup128(D(), reader.at.values);
      reader.at.values += height;
      add_to_row<0>(chain, values);
      add_to_row<1>(chain, values);
      add_to_row<2>(chain, values);
    } else if constexpr (mask == 0) {
      add_step<1>(chain);
      add_step<2>(chain);
      add_step<4>(chain);
    } else {
      const T* row = next_row_of_x();
      hn::Vec<D> factors[height] = {};
      SPGRAD_UNROLL
      for (int r = 0; r < height; ++r) {
        if ((mask >> r & 1) != 0) factors[r] = hn::Set(D(), reader.next_value());
      }
      add_column<mask>(chain, row, factors);
    }
  }

  template <unsigned mask>
  HWY_INLINE void add_steps(const Tile& tile) {
    unsigned left = tile.steps[mask];
    if constexpr (chains == 2 && !std::has_single_bit(mask)) {
      for (; left >= 2; left -= 2) {
        add_step<mask>(0);
        add_step<mask>(1);
      }
      if (left > 0) add_step<mask>(0);
    } else {
      for (; left > 0; --left) add_step<mask>(0);
    }
    if constexpr (mask == 0) {
      if (tile.is_even) return;
    }
    if constexpr (mask + 1 < Tile::masks) add_steps<mask + 1>(tile);
  }

  HWY_INLINE void add_common_column(int chain, const T* const* values, std::int64_t k) {
    hn::Vec<D> factors[height];
    SPGRAD_UNROLL
    for (int r = 0; r < height; ++r) factors[r] = hn::Set(D(), values[r][k]);
    add_column<Tile::masks - 1>(chain, x[reader.columns[k]], factors);
  }

  HWY_INLINE void add_common(const Tile& tile) {
    const std::int64_t count = tile.common;
    if (count == 0) return;
    const T* values[height];
    SPGRAD_UNROLL
    for (int r = 0; r < height; ++r) values[r] = reader.values_of(tile.rows[r]);
    std::int64_t k = 0;
    if constexpr (S::lanes == 1) {
      if (x.stride == 1) k = add_common_along_rows(values, count);
    }
    for (; chains == 2 && k + 2 <= count; k += 2) {
      add_common_column(0, values, k);
      add_common_column(chains - 1, values, k + 1);
    }
    for (; k < count; ++k) add_common_column(0, values, k);
  }

  // With one column the lanes run along the rows instead. Returns how many columns that took.
  HWY_INLINE std::int64_t add_common_along_rows(const T* const* values, std::int64_t count) {
    const GatherTag<T> d;
    constexpr std::int64_t lanes = hn::MaxLanes(d);
    hn::Vec<decltype(d)> dots[height];
    clear(dots);
    std::int64_t k = 0;
    for (; k + lanes <= count; k += lanes) {
      const auto gathered = gather(d, reader.columns + k, x.data);
      SPGRAD_UNROLL
      for (int r = 0; r < height; ++r)
        dots[r] = hn::MulAdd(hn::LoadU(d, values[r] + k), gathered, dots[r]);
    }
    SPGRAD_UNROLL
    for (int r = 0; r < height; ++r) sums[r] = hn::Set(D(), sum_of_lanes(d, dots[r]));
    return k;
  }

  // From the last row to the first, which overwrites the empty rows of a short tile.
  HWY_INLINE void store(Rows<T> y, const Tile& tile, bool streams) {
    SPGRAD_UNROLL
    for (int r = height - 1; r >= 0; --r) {
      hn::Vec<D>* row = sums + r * vectors;
      T* out = y[tile.rows[r]];
      if constexpr (chains == 2) row[0] = hn::Add(row[0], row[height]);
      if (!Reader::has_common && tile.adds) {
        SPGRAD_UNROLL
        for (int v = 0; v < vectors; ++v) row[v] = hn::Add(row[v], strip.load(out, v));
      }
      strip.store(out, row, streams);
    }
  }
};

template <class S, class Entries, class T>
HWY_NOINLINE HWY_FLATTEN void tiles_strip(const S strip, Rows<T> y, std::span<const Tile> tiles,
                                          const Entries& entries, Rows<const T> x,
                                          Traffic traffic) {
  using Reader = TileReader<Entries>;
  const bool streams = traffic.stream_y && strip.can_stream(y);
  Reader reader{entries};
  for (const Tile& tile : tiles) {
    TileSums<S, Reader> sums{strip, reader, x, traffic.prefetch_x};
    clear(sums.sums);  // on NEON, a default vector isn't zero
    reader.begin(tile);
    if constexpr (Reader::has_common) sums.add_common(tile);
    sums.template add_steps<0>(tile);
    sums.store(y, tile, streams);
  }
  if (streams) hwy::FlushStream();
}

template <class Entries, class T>
void spmm_tiles(Rows<T> y, std::span<const Tile> tiles, const Entries& entries, Rows<const T> x,
                std::int64_t width, Traffic traffic) {
  const auto multiply = [&](const auto& strip, std::int64_t left) HWY_ATTR {
    tiles_strip(strip, Rows<T>{y.data + left, y.stride}, tiles, entries,
                Rows<const T>{x.data + left, x.stride}, traffic);
  };
  // Three quarters of the registers hold sums.
  for_each_strip<T, vector_registers / (Tile::height + 1)>(width, x.stride, multiply);
}
