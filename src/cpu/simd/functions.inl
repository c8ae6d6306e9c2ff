// Elementwise functions. Highway's hold for finite arguments in a range, so the rest is added here.

template <class D, class V>
HWY_INLINE V whole_exp(D d, V x) {
  // Just past the overflow threshold, and short of where the exponent's bits would wrap.
  const V limit = hn::Set(d, sizeof(hn::TFromD<D>) == 4 ? 89 : 710);
  const V y = hn::Exp(d, hn::IfThenElse(hn::Gt(x, limit), limit, x));
  return hn::IfThenElse(hn::IsNaN(x), x, y);
}

template <class D, class V>
HWY_INLINE V whole_log(D d, V x) {
  const V zero = hn::Zero(d);
  const V infinity = hn::Inf(d);
  V y = hn::IfThenElse(hn::Gt(x, zero), hn::Log(d, x), hn::NaN(d));
  y = hn::IfThenElse(hn::Eq(x, zero), hn::Neg(infinity), y);
  return hn::IfThenElse(hn::Eq(x, infinity), infinity, y);
}

// For float32. erfc(z) = t exp(P(2t - 1) - z²) with t = 2 / (2 + z), where P is the Chebyshev
// interpolant of degree 10, within 1e-7.
template <class D, class V>
HWY_INLINE V normal_cdf(D d, V x) {
  constexpr float coefficients[] = {4.65786247e-06F, 0.000332440702F, -0.000219426882F,
                                    -0.00204580603F, 0.00178649683F,  0.0087016009F,
                                    -0.0098772444F,  -0.0468742683F,  0.0473435276F,
                                    0.67264217F,     -0.671794084F};
  const V one = hn::Set(d, 1);
  const V half = hn::Set(d, 0.5F);
  const V t = hn::Div(one, hn::MulAdd(hn::Abs(x), hn::Set(d, 0.353553391F), one));
  const V u = hn::Sub(hn::Add(t, t), one);
  V polynomial = hn::Zero(d);
  SPGRAD_UNROLL
  for (const float coefficient : coefficients)
    polynomial = hn::MulAdd(polynomial, u, hn::Set(d, coefficient));
  const V tail =
      hn::Mul(hn::Mul(half, t), whole_exp(d, hn::NegMulAdd(hn::Mul(half, x), x, polynomial)));
  return hn::IfThenElse(hn::Lt(x, hn::Zero(d)), tail, hn::Sub(one, tail));
}

template <Op op, class D, class V>
HWY_INLINE V evaluate(D d, V x) {
  if constexpr (op == Op::exp) return whole_exp(d, x);
  if constexpr (op == Op::log) return whole_log(d, x);
  if constexpr (op == Op::sqrt) return hn::Sqrt(x);
  if constexpr (op == Op::tanh) return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(d, x));
  if constexpr (op == Op::normal_cdf) return normal_cdf(d, x);
  if constexpr (op == Op::gelu) return hn::Mul(x, normal_cdf(d, x));
  if constexpr (op == Op::sigmoid) {
    const V one = hn::Set(d, 1);
    const V small = whole_exp(d, hn::Neg(hn::Abs(x)));
    return hn::Div(hn::IfThenElse(hn::Lt(x, hn::Zero(d)), small, one), hn::Add(one, small));
  }
}

// The tail goes through the same vector code, so an element's bits don't depend on where it is.
template <Op op, class T>
void map_all(T* out, const T* x, std::int64_t count) {
  const hn::ScalableTag<T> d;
  constexpr std::int64_t lanes = hn::MaxLanes(hn::ScalableTag<T>());
  std::int64_t i = 0;
  for (; i + lanes <= count; i += lanes)
    hn::StoreU(evaluate<op>(d, hn::LoadU(d, x + i)), d, out + i);
  if (i == count) return;
  T tail[lanes] = {};
  std::copy(x + i, x + count, tail);
  hn::StoreU(evaluate<op>(d, hn::LoadU(d, tail)), d, tail);
  std::copy_n(tail, count - i, out + i);
}

template <class T>
VectorFunction<T> function(Op op) {
  if (op == Op::exp) return map_all<Op::exp, T>;
  if (op == Op::log) return map_all<Op::log, T>;
  if (op == Op::sqrt) return map_all<Op::sqrt, T>;
  if (op == Op::tanh) return map_all<Op::tanh, T>;
  if (op == Op::sigmoid) return map_all<Op::sigmoid, T>;
  if constexpr (sizeof(T) == 4) {
    if (op == Op::normal_cdf) return map_all<Op::normal_cdf, T>;
    if (op == Op::gelu) return map_all<Op::gelu, T>;
  }
  return nullptr;
}

// The plain loop, which the compiler vectorises once it is inlined for this instruction set.
template <class T>
HWY_FLATTEN void drop(T* out, const T* x, std::int64_t begin, std::int64_t end, Dropout dropout) {
  portable::drop(out, x, begin, end, dropout);
}
