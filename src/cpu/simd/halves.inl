// Conversions between float32 and the half types.

// Highway's emulation, where there is no instruction, mishandles infinities and NaN.
[[maybe_unused]] constexpr bool converts_float16 = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2;

template <class D>
HWY_INLINE hn::Vec<D> load_widened(D d, const hn::TFromD<D>* x) {
  return hn::LoadU(d, x);
}

template <class D>
HWY_INLINE hn::Vec<D> load_widened(D d, const Float16* x) {
  const hn::Rebind<hwy::float16_t, D> halves;
  return hn::PromoteTo(d, hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(x)));
}

template <class D>
HWY_INLINE hn::Vec<D> load_widened(D d, const BFloat16* x) {
  const hn::Rebind<std::uint16_t, D> halves;
  const auto bits = hn::PromoteTo(hn::RebindToUnsigned<D>(), hn::LoadU(halves, &x->bits));
  return hn::BitCast(d, hn::ShiftLeft<16>(bits));
}

template <class D, class Half>
HWY_INLINE void convert_vector(D d, float* out, const Half* x) {
  hn::StoreU(load_widened(d, x), d, out);
}

template <class D>
HWY_INLINE void convert_vector(D d, Float16* out, const float* x) {
  const hn::Rebind<hwy::float16_t, D> halves;
  // One NaN of each sign, as `narrow` gives; the instruction would keep part of the payload.
  const auto value = hn::LoadU(d, x);
  const auto nan =
      hn::CopySign(hn::BitCast(d, hn::Set(hn::RebindToUnsigned<D>(), 0x7fc00000)), value);
  hn::StoreU(hn::DemoteTo(halves, hn::IfThenElse(hn::IsNaN(value), nan, value)), halves,
             reinterpret_cast<hwy::float16_t*>(out));
}

// As `narrow` does it: to nearest with ties to even, and one NaN of each sign.
template <class D>
HWY_INLINE void convert_vector(D d, BFloat16* out, const float* x) {
  const hn::RebindToUnsigned<D> u;
  const hn::Rebind<std::uint16_t, D> halves;
  const auto value = hn::LoadU(d, x);
  const auto bits = hn::BitCast(u, value);
  const auto high = hn::ShiftRight<16>(bits);
  const auto tie_break = hn::Add(hn::Set(u, 0x7fff), hn::And(high, hn::Set(u, 1)));
  const auto rounded = hn::ShiftRight<16>(hn::Add(bits, tie_break));
  const auto nan = hn::Or(hn::And(high, hn::Set(u, 0x8000)), hn::Set(u, 0x7fc0));
  const auto result = hn::IfThenElse(hn::RebindMask(u, hn::IsNaN(value)), nan, rounded);
  hn::StoreU(hn::DemoteTo(halves, hn::BitCast(hn::RebindToSigned<D>(), result)), halves,
             &out->bits);
}

// See Note [Overlapping tails].
template <class To, class From, std::size_t lanes = hn::MaxLanes(hn::ScalableTag<float>())>
void convert_rows(Rows<To> out, Rows<const From> x, std::int64_t rows, std::int64_t cols) {
  constexpr auto step = static_cast<std::int64_t>(lanes);
  if (out.stride == cols && x.stride == cols) cols *= std::exchange(rows, 1);
  if constexpr (lanes > 1) {
    if (cols < step) return convert_rows<To, From, lanes / 2>(out, x, rows, cols);
  }
  const hn::CappedTag<float, lanes> d;
  const std::int64_t last = cols - step;
  for (std::int64_t r = 0; r < rows && last >= 0; ++r) {
    for (std::int64_t c = 0; c < last; c += step) convert_vector(d, out[r] + c, x[r] + c);
    convert_vector(d, out[r] + last, x[r] + last);
  }
}
