// Mathematical functions of one element, real or complex, for every device. C++17, for nvcc.
#pragma once

#include <cmath>

#include "src/core/numeric.hpp"

namespace spgrad::detail::math {

template <class T>
SPGRAD_HOST_DEVICE T magnitude(T x) {
  if constexpr (is_complex_v<T>) {
    return {std::hypot(x.re, x.im), 0};
  } else if constexpr (is_integer_v<T>) {
    return x <= T{} ? -x : x;
  } else {
    return std::fabs(x);
  }
}

template <class T>
SPGRAD_HOST_DEVICE bool equal(T x, T y) {
  if constexpr (is_complex_v<T>) {
    return x.re == y.re && x.im == y.im;
  } else if constexpr (is_integer_v<T>) {
    return x.value == y.value;
  } else {
    return x == y;
  }
}

template <class T>
SPGRAD_HOST_DEVICE bool is_zero(T x) {
  return equal(x, T{});
}

template <class T>
SPGRAD_HOST_DEVICE bool is_nan(T x) {
  return !equal(x, x);
}

template <class T>
SPGRAD_HOST_DEVICE bool less(T x, T y) {
  if constexpr (is_integer_v<T>) {
    return x.value < y.value;
  } else {
    return x < y;
  }
}

template <class T>
SPGRAD_HOST_DEVICE T truth(bool holds) {
  return holds ? convert<T>(Int32{1}) : T{};
}

template <class T>
SPGRAD_HOST_DEVICE T exp(T x) {
  if constexpr (is_complex_v<T>) {
    const auto radius = std::exp(x.re);
    if (x.im == 0 || radius == 0) return {radius, x.im == 0 ? x.im : 0};
    return {radius * std::cos(x.im), radius * std::sin(x.im)};
  } else {
    return std::exp(x);
  }
}

template <class T>
SPGRAD_HOST_DEVICE T log(T x) {
  if constexpr (is_complex_v<T>) {
    // Near the unit circle the radius would round away what the logarithm is made of.
    const auto radius = std::hypot(x.re, x.im);
    const auto larger = std::fmax(std::fabs(x.re), std::fabs(x.im));
    const auto smaller = std::fmin(std::fabs(x.re), std::fabs(x.im));
    const auto excess = (larger - 1) * (larger + 1) + smaller * smaller;
    return {radius > 0.5F && radius < 2 ? std::log1p(excess) / 2 : std::log(radius),
            std::atan2(x.im, x.re)};
  } else {
    return std::log(x);
  }
}

template <class T>
SPGRAD_HOST_DEVICE T log1p(T x) {
  if constexpr (is_complex_v<T>) {
    if (std::hypot(x.re, x.im) > 0.5F) return log(T{1 + x.re, x.im});
    return {std::log1p(x.re * (2 + x.re) + x.im * x.im) / 2, std::atan2(x.im, 1 + x.re)};
  } else {
    return std::log1p(x);
  }
}

// A factor of 0 gives 0 even where the other has overflowed.
template <class T>
SPGRAD_HOST_DEVICE T weighted(T factor, T x) {
  return factor * (factor == 0 && std::isinf(x) ? std::copysign(T{1}, x) : x);
}

template <class T>
SPGRAD_HOST_DEVICE T sin(T x) {
  if constexpr (is_complex_v<T>) {
    return {weighted(std::sin(x.re), std::cosh(x.im)), std::cos(x.re) * std::sinh(x.im)};
  } else {
    return std::sin(x);
  }
}

template <class T>
SPGRAD_HOST_DEVICE T cos(T x) {
  if constexpr (is_complex_v<T>) {
    return {std::cos(x.re) * std::cosh(x.im), -weighted(std::sin(x.re), std::sinh(x.im))};
  } else {
    return std::cos(x);
  }
}

template <class T>
SPGRAD_HOST_DEVICE T sqrt(T x) {
  if constexpr (is_complex_v<T>) {
    // The larger part comes from a sum, and the other from it, so that nothing cancels.
    const auto larger = std::sqrt(std::hypot(x.re, x.im) / 2 + std::fabs(x.re) / 2);
    const auto smaller = larger == 0 ? larger : std::fabs(x.im) / larger / 2;
    if (x.re >= 0) return {larger, std::copysign(smaller, x.im)};
    return {smaller, std::copysign(larger, x.im)};
  } else {
    return std::sqrt(x);
  }
}

template <class T>
SPGRAD_HOST_DEVICE T pow(T x, T exponent) {
  if constexpr (is_complex_v<T>) {
    return is_zero(x) && exponent.re > 0 ? T{} : exp(log(x) * exponent);
  } else {
    return std::pow(x, exponent);
  }
}

template <class T>
SPGRAD_HOST_DEVICE T tanh(T x) {
  if constexpr (is_complex_v<T>) {
    // The addition formula, whose terms stay finite for any real part.
    const auto t = std::tanh(x.re);
    const auto s = std::tan(x.im);
    const auto c = std::cosh(x.re);
    const auto scale = 1 + t * t * s * s;
    return {t * (1 + s * s) / scale, s / c / c / scale};
  } else {
    return std::tanh(x);
  }
}

// The exponential is taken of the side that can't overflow.
template <class T>
SPGRAD_HOST_DEVICE T sigmoid(T x) {
  const T one = convert<T>(1.0F);
  const bool negative = convert<double>(x) < 0;
  const T small = exp(negative ? x : -x);
  return (negative ? small : one) / (one + small);
}

template <class T>
SPGRAD_HOST_DEVICE T silu(T x) {
  return weighted(sigmoid(x), x);
}

template <class T>
SPGRAD_HOST_DEVICE T silu_slope(T x) {
  const T gate = sigmoid(x);
  return gate + weighted(gate * sigmoid(-x), x);
}

template <class T>
SPGRAD_HOST_DEVICE T softplus(T x) {
  return (x > 0 ? x : 0) + std::log1p(std::exp(-std::fabs(x)));
}

template <class T>
SPGRAD_HOST_DEVICE T normal_density(T x) {
  return std::exp(x * x / -2) * static_cast<T>(0.39894228040143267794);
}

// The distribution function of the standard normal.
template <class T>
SPGRAD_HOST_DEVICE T normal_cdf(T x) {
  return std::erfc(x * static_cast<T>(-0.70710678118654752440)) / 2;
}

// Whether `candidate` replaces `best` as the maximum, or minimum. The first NaN beats all.
template <class T>
SPGRAD_HOST_DEVICE bool beats(T candidate, T best, bool minimum) {
  return !is_nan(best) && !(minimum ? best <= candidate : candidate <= best);
}

}  // namespace spgrad::detail::math
