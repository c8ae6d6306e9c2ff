// The elementwise formulas, written once for every back end. C++17, so that nvcc takes it.
#pragma once

#include <cstdint>
#include <type_traits>

#include "src/backend/math.hpp"
#include "src/core/numeric.hpp"

namespace spgrad::detail {

// x and y are elements; p and q are constants. The transcendental functions stand together, and
// the ops that read y come last.
enum class Op {
  constant,       // p
  negate,         // -x
  conjugate,      // conj(x)
  relu,           // max(x, 0)
  shift,          // x + p
  shift_down,     // x - p
  scale,          // x * p
  divide_by,      // x / p
  subtract_from,  // p - x
  divide_into,    // p / x
  magnitude,      // |x|
  sign,           // -1, 0 or 1
  is_zero,        // 1 where x is 0, else 0
  clamp,          // x, limited to [p, q]
  exp,
  log,
  log1p,
  sqrt,
  power,  // x to the p
  sin,
  cos,
  tanh,
  sigmoid,
  gelu,           // x times the normal distribution function of x
  gelu_slope,     // its derivative
  silu,           // x * sigmoid(x)
  silu_slope,     // its derivative
  softplus,       // log(1 + exp(x))
  add,            // x + y
  subtract,       // x - y
  multiply,       // x * y
  divide,         // x / y
  combine,        // x * p + y * q
  relu_gradient,  // x where y > 0, else 0
  leak,           // x where y > 0, else x * p
  less,           // 1 where x < y, else 0
  equal,          // 1 where x == y, else 0
  maximum,        // NaN if either is
  minimum,
  keep_where,   // x where y is not 0, else p
  keep_unless,  // x where y is 0, else p
  count
};

template <class... Ops>
constexpr bool is_one_of(Op op, Ops... ops) {
  return ((op == ops) || ...);
}

constexpr bool is_binary(Op op) { return op >= Op::add; }

// These take tens of cycles an element.
constexpr bool is_transcendental(Op op) { return op >= Op::exp && op <= Op::softplus; }

// The table of op × dtype, for every device.
constexpr bool supports(Op op, bool integer, bool complex) {
  if (is_one_of(op, Op::relu, Op::relu_gradient, Op::clamp, Op::less, Op::maximum, Op::minimum))
    return !complex;
  if (is_one_of(op, Op::sign, Op::gelu, Op::gelu_slope, Op::silu, Op::silu_slope, Op::softplus,
                Op::leak))
    return !integer && !complex;
  if (is_one_of(op, Op::divide, Op::divide_by, Op::divide_into)) return !integer;
  return !integer || !is_transcendental(op);
}

// A constant in both forms, so that an int64 stays exact.
struct Number {
  Complex128 value{};
  std::int64_t integer = 0;

  template <class M>
  SPGRAD_HOST_DEVICE M as() const {
    if constexpr (is_integer_v<M>) {
      return convert<M>(Int64{integer});
    } else {
      return convert<M>(value);
    }
  }
};

struct Formula {
  Op op;
  Number p{};
  Number q{};
};

// A real factor scales each part, so that an infinite part doesn't turn the other into NaN.
template <class M>
SPGRAD_HOST_DEVICE M scaled(M x, M factor) {
  if constexpr (is_complex_v<M>) {
    if (factor.im == 0) return {x.re * factor.re, x.im * factor.re};
  }
  return x * factor;
}

template <Op op, class T>
struct Function {
  using M = Math<T>;
  static constexpr bool reads_y = is_binary(op);
  M p, q;

  SPGRAD_HOST_DEVICE T operator()(const T& x, const T& y) const {
    if constexpr (op == Op::constant) {
      return narrow<T>(p);
    } else {
      return narrow<T>(evaluate(widen(x), widen(y)));
    }
  }

  SPGRAD_HOST_DEVICE M evaluate(M x, [[maybe_unused]] M y) const {
    if constexpr (op == Op::negate) x = -x;
    if constexpr (op == Op::conjugate && is_complex_v<M>) x.im = -x.im;
    if constexpr (op == Op::relu) x = x <= M{} ? M{} : x;
    if constexpr (op == Op::shift) x = x + p;
    if constexpr (op == Op::shift_down) x = x - p;
    if constexpr (op == Op::scale) x = scaled(x, p);
    if constexpr (op == Op::divide_by) x = x / p;
    if constexpr (op == Op::subtract_from) x = p - x;
    if constexpr (op == Op::divide_into) x = p / x;
    if constexpr (op == Op::magnitude) x = math::magnitude(x);
    if constexpr (op == Op::sign) x = x > 0 ? 1 : x < 0 ? -1 : x;
    if constexpr (op == Op::is_zero) x = math::truth<M>(math::is_zero(x));
    if constexpr (op == Op::clamp) x = math::less(x, p) ? p : math::less(q, x) ? q : x;
    if constexpr (op == Op::exp) x = math::exp(x);
    if constexpr (op == Op::log) x = math::log(x);
    if constexpr (op == Op::log1p) x = math::log1p(x);
    if constexpr (op == Op::sqrt) x = math::sqrt(x);
    if constexpr (op == Op::power) x = math::pow(x, p);
    if constexpr (op == Op::sin) x = math::sin(x);
    if constexpr (op == Op::cos) x = math::cos(x);
    if constexpr (op == Op::tanh) x = math::tanh(x);
    if constexpr (op == Op::sigmoid) x = math::sigmoid(x);
    if constexpr (op == Op::gelu) x = x * math::normal_cdf(x);
    if constexpr (op == Op::gelu_slope) x = math::normal_cdf(x) + x * math::normal_density(x);
    if constexpr (op == Op::silu) x = math::silu(x);
    if constexpr (op == Op::silu_slope) x = math::silu_slope(x);
    if constexpr (op == Op::softplus) x = math::softplus(x);
    if constexpr (op == Op::add) x = x + y;
    if constexpr (op == Op::subtract) x = x - y;
    if constexpr (op == Op::multiply) x = x * y;
    if constexpr (op == Op::divide) x = x / y;
    if constexpr (op == Op::combine) x = scaled(x, p) + scaled(y, q);
    if constexpr (op == Op::relu_gradient) x = y <= M{} ? M{} : x;
    if constexpr (op == Op::leak) x = x * (y > 0 ? 1 : p);
    if constexpr (op == Op::less) x = math::truth<M>(math::less(x, y));
    if constexpr (op == Op::equal) x = math::truth<M>(math::equal(x, y));
    if constexpr (op == Op::maximum) x = math::less(x, y) || math::is_nan(y) ? y : x;
    if constexpr (op == Op::minimum) x = math::less(y, x) || math::is_nan(y) ? y : x;
    if constexpr (op == Op::keep_where) x = math::is_zero(y) ? p : x;
    if constexpr (op == Op::keep_unless) x = math::is_zero(y) ? x : p;
    return x;
  }
};

// Calls visitor(Function<op, T>) for the formula's op, which must support T.
SPGRAD_ANY_VISITOR
template <class T, int candidate = 0, class Visitor>
SPGRAD_HOST_DEVICE void visit_formula(const Formula& formula, const Visitor& visitor) {
  constexpr auto op = static_cast<Op>(candidate);
  if constexpr (op != Op::count) {
    if constexpr (supports(op, is_integer_v<T>, is_complex_v<T>)) {
      if (formula.op == op) {
        visitor(Function<op, T>{formula.p.as<Math<T>>(), formula.q.as<Math<T>>()});
        return;
      }
    }
    visit_formula<T, candidate + 1>(formula, visitor);
  } else {
    no_kernel_for(dtype_of_element<T>());
  }
}

}  // namespace spgrad::detail
