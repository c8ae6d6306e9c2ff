// Vectors of doubles, which hold a complex number in two neighbouring lanes.

#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
namespace hn = hwy::HWY_NAMESPACE;

constexpr int full_lanes = hn::MaxLanes(hn::ScalableTag<double>());
constexpr bool has_fma = HWY_NATIVE_FMA;

template <int count>
struct Lanes {
  using D = hn::CappedTag<double, count>;
  using V = hn::Vec<D>;

  static HWY_INLINE V load(const void* p) { return hn::LoadU(D(), static_cast<const double*>(p)); }
  static HWY_INLINE void store(void* p, V v) { hn::StoreU(v, D(), static_cast<double*>(p)); }
  static HWY_INLINE V splat(double x) { return hn::Set(D(), x); }
  static HWY_INLINE V mul_add(V a, V b, V c) { return hn::MulAdd(a, b, c); }
  static HWY_INLINE V mul_sub(V a, V b, V c) { return hn::MulSub(a, b, c); }
  static HWY_INLINE V abs(V v) { return hn::Abs(v); }
  static HWY_INLINE V max(V a, V b) { return hn::Max(a, b); }
  static HWY_INLINE V swap_parts(V v) { return hn::Reverse2(D(), v); }
  static HWY_INLINE V where_positive(V sign, V v) {
    return hn::IfThenElseZero(hn::Gt(sign, hn::Zero(D())), v);
  }
  static HWY_INLINE double sum(V v) { return hn::GetLane(hn::SumOfLanes(D(), v)); }
  static HWY_INLINE double largest(V v) { return hn::GetLane(hn::MaxOfLanes(D(), v)); }
};
#else
// Highway's one scalar lane can't hold a complex number.
constexpr int full_lanes = 2;
constexpr bool has_fma = false;

template <int count>
struct Lanes {
  using V = double __attribute__((vector_size(16)));

  static V load(const void* p) {
    V v{};
    std::memcpy(&v, p, count * sizeof(double));
    return v;
  }
  static void store(void* p, V v) { std::memcpy(p, &v, count * sizeof(double)); }
  static V splat(double x) { return V{x, x}; }
  static V mul_add(V a, V b, V c) { return a * b + c; }
  static V mul_sub(V a, V b, V c) { return a * b - c; }
  static V abs(V v) { return V{std::abs(v[0]), std::abs(v[1])}; }
  static V max(V a, V b) { return V{std::max(a[0], b[0]), std::max(a[1], b[1])}; }
  static V swap_parts(V v) { return V{v[1], v[0]}; }
  static V where_positive(V sign, V v) { return V{sign[0] > 0 ? v[0] : 0, sign[1] > 0 ? v[1] : 0}; }
  static double sum(V v) { return v[0] + v[1]; }
  static double largest(V v) { return std::max(v[0], v[1]); }
};
#endif

using Full = Lanes<full_lanes>;
using Vec = Full::V;

template <class W>
constexpr int parts = parts_in<W>;
template <class W>
constexpr int per_vector = full_lanes / parts<W>;
template <class W>
constexpr int strip_vectors = strip_rows / per_vector<W>;

template <class W>
HWY_INLINE double part(const W* element, int index) {
  return reinterpret_cast<const double*>(element)[index];
}

// −1 in the real lanes and 1 in the imaginary ones; or the opposite, to conjugate a multiplier.
template <class L = Full>
HWY_INLINE typename L::V signs(bool opposite) {
  static constexpr std::array<double, 9> table{-1, 1, -1, 1, -1, 1, -1, 1, -1};
  return L::load(table.data() + (opposite ? 1 : 0));
}

// A vector times a number, from its products with each part of that number. So sums of complex
// products take only real multiplications until the end.
template <class W, class L = Full>
HWY_INLINE typename L::V combine(const typename L::V* by_part, bool conjugates) {
  if constexpr (parts<W> == 1) {
    return by_part[0];
  } else {
    return L::mul_add(L::swap_parts(by_part[1]), signs<L>(conjugates), by_part[0]);
  }
}

template <class W, class L = Full>
HWY_INLINE typename L::V times(typename L::V v, const W& factor, bool conjugates = false) {
  typename L::V by_part[parts<W>];
  for (int p = 0; p < parts<W>; ++p) by_part[p] = v * L::splat(part(&factor, p));
  return combine<W, L>(by_part, conjugates);
}

// Without the standard's recovery of infinities.
HWY_INLINE double product(double a, double b) { return a * b; }
HWY_INLINE std::complex<double> product(std::complex<double> a, std::complex<double> b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}
HWY_INLINE double conjugated(double x) { return x; }
HWY_INLINE std::complex<double> conjugated(std::complex<double> x) { return std::conj(x); }

// Vector `index` of a strip, with zeros in the strip's first `rows` rows.
template <class W>
HWY_INLINE Vec without_first(Vec v, int index, std::int64_t rows) {
  static constexpr std::array<double, 32> ramp{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
                                               1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
  return Full::where_positive(Full::load(&ramp[16 - rows * parts<W> + index * full_lanes]), v);
}

// Calls body.template operator()<count>(), for a count from 1 to `most`.
template <int most, class Body>
HWY_INLINE void with_constant(std::int64_t count, const Body& body) {
  if constexpr (most > 1) {
    if (count < most) return with_constant<most - 1>(count, body);
  }
  body.template operator()<most>();
}
