#pragma once

#include <complex>
#include <cstdint>
#include <optional>
#include <type_traits>

namespace spgrad {

/// A number given to an op, which takes the dtype of the op's tensors. An int64 stays exact.
/// A value that the dtype can't hold (a fraction for integers, an imaginary part for reals) is a
/// DTypeError.
class Scalar {
 public:
  /// From any built-in number.
  template <class T>
  requires std::is_arithmetic_v<T> Scalar(T value) : value_(static_cast<double>(value)) {
    if constexpr (std::is_integral_v<T>) {
      const auto exact = static_cast<std::int64_t>(+value);
      if (std::is_signed_v<T> || exact >= 0) integer_ = exact;
    }
  }

  /// From a complex number.
  template <class T>
  Scalar(std::complex<T> value)
      : value_(static_cast<double>(value.real()), static_cast<double>(value.imag())) {}

  /// The value, rounded to double precision.
  std::complex<double> to_complex() const { return value_; }

  /// The exact value, if it is a whole number that an int64 holds.
  std::optional<std::int64_t> to_integer() const {
    if (integer_) return integer_;
    const double real = value_.real();
    const bool in_range = real >= -0x1p63 && real < 0x1p63;
    if (value_.imag() != 0 || !in_range) return std::nullopt;
    const auto whole = static_cast<std::int64_t>(real);
    return static_cast<double>(whole) == real ? std::optional(whole) : std::nullopt;
  }

 private:
  std::complex<double> value_;
  std::optional<std::int64_t> integer_;
};

}  // namespace spgrad
