// Sparse × dense for complex numbers. A row of x is read as real numbers, and its multiples by the
// real and the imaginary parts of the values are summed apart. So no entry needs a shuffle.

template <class S, class T, class Real = typename S::T>
HWY_NOINLINE void complex_strip(const S strip, Rows<Real> y, const RowBlock block, const T* values,
                                Rows<const Real> x) {
  constexpr int vectors = S::vectors;
  constexpr int chains = vectors == 1 ? 2 : 1;
  const typename S::D d;
  const std::int32_t* columns = block.columns + block.offsets[0];
  for (std::int64_t r = 0; r < block.count; ++r) {
    hn::Vec<typename S::D> by_real[chains * vectors];
    hn::Vec<typename S::D> by_imaginary[chains * vectors];
    clear(by_real);
    clear(by_imaginary);
    const auto add = [&](int chain) HWY_ATTR {
      const Real* row = x[*columns++];
      const auto re = hn::Set(d, values->re);
      const auto im = hn::Set(d, values->im);
      ++values;
      SPGRAD_UNROLL
      for (int v = 0; v < vectors; ++v) {
        const auto part = in_register(strip.load(row, v));
        by_real[chain + v] = hn::MulAdd(re, part, by_real[chain + v]);
        by_imaginary[chain + v] = hn::MulAdd(im, part, by_imaginary[chain + v]);
      }
    };
    std::int64_t left = block.offsets[r + 1] - block.offsets[r];
    if constexpr (chains == 2) {
      for (; left >= 2; left -= 2) {
        add(0);
        add(1);
      }
      by_real[0] = hn::Add(by_real[0], by_real[1]);
      by_imaginary[0] = hn::Add(by_imaginary[0], by_imaginary[1]);
    }
    for (; left > 0; --left) add(0);
    SPGRAD_UNROLL
    for (int v = 0; v < vectors; ++v) {
      const auto swapped = hn::Reverse2(d, by_imaginary[v]);
      by_real[v] = hn::OddEven(hn::Add(by_real[v], swapped), hn::Sub(by_real[v], swapped));
    }
    strip.store(y[r], by_real);
  }
}

template <class T>
void complex_spmm(Rows<T> y, const RowBlock& block, const T* values, Rows<const T> x,
                  std::int64_t width, Traffic /*traffic*/) {
  using Real = decltype(T::re);
  const auto multiply = [&]<class S>(const S& strip, std::int64_t left) HWY_ATTR {
    if constexpr (S::lanes > 1) {  // as the width is even
      complex_strip(strip, Rows<Real>{reinterpret_cast<Real*>(y.data) + left, 2 * y.stride}, block,
                    values,
                    Rows<const Real>{reinterpret_cast<const Real*>(x.data) + left, 2 * x.stride});
    }
  };
  for_each_strip<Real, vector_registers / 4>(2 * width, 2 * x.stride, multiply);
}
