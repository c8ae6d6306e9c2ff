// Elementwise functions. Highway's hold for finite arguments in a range, so the rest is added here.

// Horner's rule, from the highest power down.
template <class D, class V, std::size_t count>
HWY_INLINE V polynomial(D d, V x, const float (&coefficients)[count]) {
  V y = hn::Set(d, coefficients[0]);
  SPGRAD_UNROLL
  for (std::size_t i = 1; i < count; ++i) y = hn::MulAdd(y, x, hn::Set(d, coefficients[i]));
  return y;
}

// y × 2ⁿ in float32, for a whole n in [-252, 254].
template <class D, class V>
HWY_INLINE V times_power_of_two(D d, V y, V n) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if constexpr (hn::MaxLanes(D()) == 16) return V{_mm512_scalef_ps(y.raw, n.raw)};
#endif
  // In two steps, so that each factor is a normal number.
  const hn::RebindToSigned<D> di;
  const auto biased = hn::Add(hn::ConvertTo(di, n), hn::Set(di, 2 * 127));
  const auto half = hn::ShiftRight<1>(biased);
  return hn::Mul(hn::Mul(y, hn::BitCast(d, hn::ShiftLeft<23>(half))),
                 hn::BitCast(d, hn::ShiftLeft<23>(hn::Sub(biased, half))));
}

// exp(x), for x up to just past the overflow threshold, or NaN.
template <class D, class V>
HWY_INLINE V bounded_exp(D d, V x) {
  if constexpr (sizeof(hn::TFromD<D>) == 8) {
    return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(d, x));
  } else {
    // Such lanes are set aside, as computing their underflow is slow on some processors.
    const auto vanishes = hn::Lt(x, hn::Set(d, -104));
    x = hn::IfThenZeroElse(vanishes, x);
    // x = n log 2 + r. Adding 1.5 × 2²³ rounds to a whole number.
    const V rounder = hn::Set(d, 0x1.8p23F);
    const V n = hn::Sub(hn::MulAdd(x, hn::Set(d, 1.44269504F), rounder), rounder);
    const V r =
        hn::NegMulAdd(n, hn::Set(d, 3.19461833e-5F), hn::NegMulAdd(n, hn::Set(d, 0x1.62ep-1F), x));
    // The first five interpolate (exp(r) - 1 - r) / r² at Chebyshev's points, within 2e-8 in all.
    constexpr float series[] = {
        0.00139262085F, 0.008363178F, 0.0416665524F, 0.166665763F, 0.5F, 1, 1};
    return hn::IfThenZeroElse(vanishes, times_power_of_two(d, polynomial(d, r, series), n));
  }
}

template <class D, class V>
HWY_INLINE V whole_exp(D d, V x) {
  // Just past the overflow threshold, and short of where the exponent's bits would wrap.
  const V limit = hn::Set(d, sizeof(hn::TFromD<D>) == 4 ? 89 : 710);
  return bounded_exp(d, hn::IfThenElse(hn::Gt(x, limit), limit, x));
}

template <class D, class V>
HWY_INLINE V whole_log(D d, V x) {
  const V zero = hn::Zero(d);
  const V infinity = hn::Inf(d);
  V y = hn::IfThenElse(hn::Gt(x, zero), hn::Log(d, x), hn::NaN(d));
  y = hn::IfThenElse(hn::Eq(x, zero), hn::Neg(infinity), y);
  return hn::IfThenElse(hn::Eq(x, infinity), infinity, y);
}

// Kahan's form: the quotient makes up for the rounding of 1 + x.
template <class D, class V>
HWY_INLINE V whole_log1p(D d, V x) {
  const V one = hn::Set(d, 1);
  const V sum = hn::Add(one, x);
  const V y = hn::Mul(whole_log(d, sum), hn::Div(x, hn::Sub(sum, one)));
  return hn::IfThenElse(hn::Or(hn::Eq(sum, one), hn::Eq(x, hn::Inf(d))), x, y);
}

// As math::weighted, for a factor that isn't negative, and is NaN if x is.
template <class D, class V>
HWY_INLINE V weighted(D d, V factor, V x) {
  return hn::IfThenElse(hn::Eq(factor, hn::Zero(d)), hn::CopySign(factor, x), hn::Mul(factor, x));
}

template <Op op, class D, class V>
HWY_INLINE V evaluate(D d, V x) {
  if constexpr (op == Op::exp) return whole_exp(d, x);
  if constexpr (op == Op::log) return whole_log(d, x);
  if constexpr (op == Op::log1p) return whole_log1p(d, x);
  if constexpr (op == Op::sqrt) return hn::Sqrt(x);
  if constexpr (op == Op::tanh) return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(d, x));
  if constexpr (is_one_of(op, Op::sigmoid, Op::silu, Op::silu_slope, Op::softplus)) {
    const V one = hn::Set(d, 1);
    const V small = bounded_exp(d, hn::Neg(hn::Abs(x)));
    const auto is_negative = hn::Lt(x, hn::Zero(d));
    const V sum = hn::Add(one, small);
    const V gate = hn::Div(hn::IfThenElse(is_negative, small, one), sum);
    if constexpr (op == Op::sigmoid) return gate;
    if constexpr (op == Op::silu) return weighted(d, gate, x);
    if constexpr (op == Op::silu_slope)
      return hn::Add(gate, weighted(d, hn::Div(small, hn::Mul(sum, sum)), x));
    if constexpr (op == Op::softplus)
      return hn::Add(hn::IfThenZeroElse(is_negative, x), whole_log1p(d, small));
  }
}

constexpr std::int64_t block_vectors = 16;

// For float32. The normal distribution's tail beyond a = |x| is 2 to the power of a polynomial in
// a. These are weighted minimax fits, which leave a relative error of about 2⁻²³ (1 + a²): what
// rounding x would cause. The steps are cut into loops whose turns the processor can overlap.
template <Op op, class D>
HWY_INLINE void gelu_block(D d, float* out, const float* x, std::int64_t count) {
  constexpr float up_to_6[] = {-1.95792609e-08F,
                               6.2161206e-07F,
                               -8.42945337e-06F,
                               6.17557162e-05F,
                               -0.00022960217F,
                               -0.000101892896F,
                               0.0070676757F,
                               -0.052518975F,
                               -0.459197372F,
                               -1.1511066F,
                               -1};
  // In a - 6, until the tail underflows. Only a negative x needs it, as 1 - tail is 1.
  constexpr float beyond_6[] = {2.14126516e-07F, -7.76951674e-06F, 0.000133033071F, -0.00158493803F,
                                -0.704130411F,   -8.8847847F,      -29.9168339F};
  // 2ʳ on [0, 1].
  constexpr float exp2[] = {0.00186715298F, 0.00901698135F, 0.0557999462F,
                            0.240164444F,   0.693151295F,   1};
  constexpr std::int64_t lanes = hn::MaxLanes(D());
  HWY_ALIGN float powers[block_vectors * lanes];
  const auto joint = hn::Set(d, 6);
  auto is_far = hn::FirstN(d, 0);
  for (std::int64_t i = 0; i < count; i += lanes) {
    const auto at = hn::LoadU(d, x + i);
    is_far = hn::Or(is_far, hn::Lt(at, hn::Neg(joint)));
    hn::Store(polynomial(d, hn::Min(hn::Abs(at), joint), up_to_6), d, powers + i);
  }
  const std::int64_t far_count = hn::AllFalse(d, is_far) ? 0 : count;
  for (std::int64_t i = 0; i < far_count; i += lanes) {
    const auto excess = hn::Sub(hn::Neg(joint), hn::LoadU(d, x + i));
    const auto power = polynomial(d, hn::Min(excess, hn::Set(d, 8.5F)), beyond_6);
    hn::Store(hn::IfThenElse(hn::Gt(excess, hn::Zero(d)), power, hn::Load(d, powers + i)), d,
              powers + i);
  }
  for (std::int64_t i = 0; i < count; i += lanes) {
    const auto at = hn::LoadU(d, x + i);
    const auto power = hn::Load(d, powers + i);
    const auto whole = hn::Floor(power);
    const auto tail = times_power_of_two(d, polynomial(d, hn::Sub(power, whole), exp2), whole);
    const auto cdf = hn::IfThenElse(hn::Lt(at, hn::Zero(d)), tail, hn::Sub(hn::Set(d, 1), tail));
    if constexpr (op == Op::gelu) {
      hn::StoreU(hn::Mul(at, cdf), d, out + i);
    } else {
      const auto density = bounded_exp(d, hn::Mul(hn::Mul(at, hn::Set(d, -0.5F)), at));
      hn::StoreU(hn::MulAdd(hn::Mul(at, hn::Set(d, 0.39894228F)), density, cdf), d, out + i);
    }
  }
}

// For a whole number of vectors, up to a block.
template <Op op, class T>
void map_block(T* out, const T* x, std::int64_t count) {
  const hn::ScalableTag<T> d;
  if constexpr (op == Op::gelu || op == Op::gelu_slope) {
    gelu_block<op>(d, out, x, count);
  } else {
    for (std::int64_t i = 0; i < count; i += hn::MaxLanes(d))
      hn::StoreU(evaluate<op>(d, hn::LoadU(d, x + i)), d, out + i);
  }
}

// The tail goes through the same vector code, so an element's bits don't depend on where it is.
template <Op op, class T>
void map_all(T* out, const T* x, std::int64_t count) {
  constexpr std::int64_t lanes = hn::MaxLanes(hn::ScalableTag<T>());
  const std::int64_t whole = count / lanes * lanes;
  for (std::int64_t i = 0; i < whole; i += block_vectors * lanes)
    map_block<op>(out + i, x + i, std::min(block_vectors * lanes, whole - i));
  if (whole == count) return;
  T tail[lanes] = {};
  std::copy(x + whole, x + count, tail);
  map_block<op>(tail, tail, lanes);
  std::copy_n(tail, count - whole, out + whole);
}

template <class T, Op... ops>
VectorFunction<T> function_among(Op op) {
  VectorFunction<T> found = nullptr;
  ((found = op == ops ? map_all<ops, T> : found), ...);
  return found;
}

template <class T>
VectorFunction<T> function(Op op) {
  using enum Op;
  auto found =
      function_among<T, exp, log, log1p, sqrt, tanh, sigmoid, silu, silu_slope, softplus>(op);
  if constexpr (sizeof(T) == 4) {
    if (found == nullptr) found = function_among<T, gelu, gelu_slope>(op);
  }
  return found != nullptr ? found : portable::function<T>(op);
}

// The plain loop, which the compiler vectorises once it is inlined for this instruction set.
template <class T>
HWY_FLATTEN void drop(T* out, const T* x, std::int64_t count, std::int64_t place, Dropout dropout) {
  portable::drop(out, x, count, place, dropout);
}
