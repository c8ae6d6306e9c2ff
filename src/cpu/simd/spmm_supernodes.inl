// Sparse × dense for a pattern whose rows come in groups with the same columns.

// GCC would otherwise repeat the load in each multiply-add.
template <class Vector>
HWY_INLINE void keep_in_register([[maybe_unused]] Vector& vector) {
#if HWY_ARCH_X86 && !defined(__clang__)
  asm("" : "+v"(vector.raw));
#endif
}

// Each load of x serves all of the group's rows.
template <int height, class D, int vectors, bool masked, class T>
HWY_INLINE void supernode_spmm(Rows<T> y, const Strip<D, vectors, masked>& strip,
                               Rows<const T> values, const std::int32_t* columns, Rows<const T> x) {
  constexpr int chains = height * vectors <= 3 ? 2 : 1;
  const D d;
  hn::Vec<D> sums[chains][height][vectors];
  SPGRAD_UNROLL
  for (int i = 0; i < chains * height; ++i) {
    SPGRAD_UNROLL
    for (auto& sum : sums[i / height][i % height]) sum = hn::Zero(d);
  }
  const auto add_column = [&](auto& chain, std::int64_t k) HWY_ATTR {
    const T* row = x[columns[k]];
    SPGRAD_UNROLL
    for (int v = 0; v < vectors; ++v) {
      auto part = strip.load(row, v);
      if constexpr (height > 1) keep_in_register(part);
      SPGRAD_UNROLL
      for (int r = 0; r < height; ++r) {
        chain[r][v] = hn::MulAdd(hn::Set(d, values[r][k]), part, chain[r][v]);
      }
    }
  };
  const std::int64_t length = values.stride;
  std::int64_t k = 0;
  for (; chains > 1 && k + 2 <= length; k += 2) {
    add_column(sums[0], k);
    add_column(sums[chains - 1], k + 1);
  }
  for (; k < length; ++k) add_column(sums[0], k);
  SPGRAD_UNROLL
  for (int r = 0; r < height; ++r) {
    SPGRAD_UNROLL
    for (int v = 0; v < (chains - 1) * vectors; ++v) {
      sums[0][r][v] = hn::Add(sums[0][r][v], sums[chains - 1][r][v]);
    }
    strip.store(y[r], sums[0][r]);
  }
}

// With one vector the lanes run along the rows instead, and each gather of x serves them all.
template <int height, class T>
HWY_INLINE void supernode_spmv(Rows<T> y, Rows<const T> values, const std::int32_t* columns,
                               const T* x) {
  using Lanes = Quad<T>;
  const auto* unsigned_columns = reinterpret_cast<const std::uint32_t*>(columns);
  typename Lanes::Vector sums[height] = {};
  const std::int64_t length = values.stride;
  std::int64_t k = 0;
  for (; k + Lanes::lanes <= length; k += Lanes::lanes) {
    const auto gathered = Lanes::gather(unsigned_columns + k, x);
    SPGRAD_UNROLL
    for (int r = 0; r < height; ++r) sums[r] += Lanes::load(values[r] + k) * gathered;
  }
  SPGRAD_UNROLL
  for (int r = 0; r < height; ++r) {
    T total = sums[r][0];
    SPGRAD_UNROLL
    for (int lane = 1; lane < Lanes::lanes; ++lane) total += sums[r][lane];
    for (std::int64_t rest = k; rest < length; ++rest) total += values[r][rest] * x[columns[rest]];
    *y[r] = total;
  }
}

template <class D, int vectors, bool masked, class T>
HWY_NOINLINE HWY_FLATTEN void spmm_strip_of_supernodes(Rows<T> y, const RowBlock& block,
                                                       const T* values, Rows<const T> x,
                                                       std::int64_t width) {
  const Strip<D, vectors, masked> strip(width);
  for (std::int64_t r = 0; r < block.count; r += block.supernodes[r]) {
    const std::int64_t first = block.offsets[r];
    const Rows<T> out{y[r], y.stride};
    const Rows<const T> entries{values + first, block.offsets[r + 1] - first};
    const std::int32_t* columns = block.columns + first;
    const auto multiply_group = [&]<int height>(std::integral_constant<int, height>) HWY_ATTR {
      if (hn::MaxLanes(D()) == 1 && x.stride == 1) {
        supernode_spmv<height>(out, entries, columns, x.data);
      } else {
        supernode_spmm<height>(out, strip, entries, columns, x);
      }
    };
    static_assert(RowBlock::max_supernode == 3);
    if (block.supernodes[r] == 1) multiply_group(std::integral_constant<int, 1>());
    if (block.supernodes[r] == 2) multiply_group(std::integral_constant<int, 2>());
    if (block.supernodes[r] == 3) multiply_group(std::integral_constant<int, 3>());
  }
}
