// Sparse × dense. A strip of an output row stays in registers across the row's entries.
// Included by simd.cpp once for each instruction set.

HWY_BEFORE_NAMESPACE();
namespace spgrad::detail::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Note [Overlapping tails]. A width that isn't a whole number of vectors ends with a vector that
// overlaps the one before it, and a width below one vector uses narrower ones. So nothing is
// masked or padded, and no byte outside an operand is touched.

constexpr std::int64_t max_strip_vectors = 8;

// sums += value * the strip of one row of x. `last` is where the last vector starts.
template <class D, int vectors, class T>
HWY_INLINE void add_entry(hn::Vec<D>* sums, T value, const T* x, std::int64_t last) {
  const D d;
  const auto factor = hn::Set(d, value);
  SPGRAD_UNROLL
  for (int v = 0; v < vectors; ++v) {
    const T* at = v > 0 && v == vectors - 1 ? x + last : x + v * hn::MaxLanes(d);
    sums[v] = hn::MulAdd(factor, hn::LoadU(d, at), sums[v]);
  }
}

// `Stride` is a constant for a plain vector, which saves a multiplication for each entry.
template <class D, int vectors, class T, class Stride>
HWY_NOINLINE void multiply_strip(Rows<T> y, const RowBlock& block, const T* values, const T* x,
                                 Stride stride, std::int64_t width) {
  // A narrow strip has too few sums to hide the latency of a multiply-add, so it keeps several.
  constexpr int chains = vectors == 1 ? 4 : vectors <= 4 ? 2 : 1;
  const D d;
  const std::int64_t last = width - hn::MaxLanes(d);
  const RowBlock rows = block;  // a local, which stores to y can't alias
  for (std::int64_t i = 0; i < rows.count; ++i) {
    const std::int64_t r = rows.order[i];
    std::int64_t e = rows.offsets[r];
    const std::int64_t end = rows.offsets[r + 1];

    hn::Vec<D> sums[chains * vectors];
    SPGRAD_UNROLL
    for (auto& sum : sums) sum = hn::Zero(d);
    if (chains > 1 && end - e >= 2 * chains) {
      for (; e + chains <= end; e += chains) {
        SPGRAD_UNROLL
        for (int c = 0; c < chains; ++c) {
          add_entry<D, vectors>(sums + c * vectors, values[e + c], x + rows.columns[e + c] * stride,
                                last);
        }
      }
      SPGRAD_UNROLL
      for (int s = vectors; s < chains * vectors; ++s) {
        sums[s % vectors] = hn::Add(sums[s % vectors], sums[s]);
      }
    }
    for (; e < end; ++e) add_entry<D, vectors>(sums, values[e], x + rows.columns[e] * stride, last);

    T* out = y[r];
    SPGRAD_UNROLL
    for (int v = 0; v < vectors; ++v) {
      hn::StoreU(sums[v], d, v > 0 && v == vectors - 1 ? out + last : out + v * hn::MaxLanes(d));
    }
  }
}

// Picks the strip of the fewest vectors, at most `vectors` of `lanes`, that covers `width`.
template <std::size_t lanes, int vectors, class T>
HWY_INLINE void multiply_fitted(Rows<T> y, const RowBlock& block, const T* values, Rows<const T> x,
                                std::int64_t width) {
  using D = hn::CappedTag<T, lanes>;
  if constexpr (vectors > 1) {
    if (width <= static_cast<std::int64_t>(lanes) * (vectors - 1)) {
      return multiply_fitted<lanes, vectors - 1>(y, block, values, x, width);
    }
  } else if constexpr (lanes > 1) {
    if (width < static_cast<std::int64_t>(lanes)) {
      return multiply_fitted<lanes / 2, (lanes > 2 ? 2 : 1)>(y, block, values, x, width);
    }
  } else if (x.stride == 1) {
    constexpr std::integral_constant<std::int64_t, 1> one;
    return multiply_strip<D, 1>(y, block, values, x.data, one, width);
  }
  multiply_strip<D, vectors>(y, block, values, x.data, x.stride, width);
}

template <class T>
void multiply(Rows<T> y, const RowBlock& block, const T* values, Rows<const T> x,
              std::int64_t width) {
  constexpr std::int64_t lanes = hn::MaxLanes(hn::ScalableTag<T>());
  constexpr std::int64_t widest = max_strip_vectors * lanes;
  while (width > 0) {
    // The last two strips share what is left, so that neither is thin.
    std::int64_t strip = std::min(width, widest);
    if (width > widest && width < 2 * widest) strip = (width / lanes + 1) / 2 * lanes;
    multiply_fitted<lanes, max_strip_vectors>(y, block, values, x, strip);
    y.data += strip;
    x.data += strip;
    width -= strip;
  }
}

}  // namespace spgrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
