#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <spgrad/export.hpp>
#include <string_view>
#include <type_traits>

namespace spgrad {

/// The type of a tensor's elements.
enum class DType {
  float16,     ///< `Float16`.
  bfloat16,    ///< `BFloat16`.
  float32,     ///< `float`.
  float64,     ///< `double`.
  complex64,   ///< `std::complex<float>`.
  complex128,  ///< `std::complex<double>`.
  int32,       ///< `std::int32_t`; arithmetic wraps.
  int64        ///< `std::int64_t`; arithmetic wraps.
};

/// An element of a float16 tensor: IEEE binary16. A storage type, without arithmetic.
struct SPGRAD_API Float16 {
  std::uint16_t bits;  ///< Sign, 5 bits of exponent and 10 of fraction.

  /// Not initialised, like a float.
  Float16() = default;
  /// Rounds to nearest, ties to even.
  explicit Float16(float value);
  /// The exact value.
  explicit operator float() const;
};

/// An element of a bfloat16 tensor: the upper half of a float. A storage type, without arithmetic.
struct SPGRAD_API BFloat16 {
  std::uint16_t bits;  ///< Sign, 8 bits of exponent and 7 of fraction.

  /// Not initialised, like a float.
  BFloat16() = default;
  /// Rounds to nearest, ties to even.
  explicit BFloat16(float value);
  /// The exact value.
  explicit operator float() const;
};

/// The enumerator's name, such as "float32".
SPGRAD_API std::string_view name(DType dtype);
/// Prints its name.
SPGRAD_API std::ostream& operator<<(std::ostream& out, DType dtype);

/// Whether the dtype is complex64 or complex128.
constexpr bool is_complex(DType dtype) {
  return dtype == DType::complex64 || dtype == DType::complex128;
}

/// Whether the dtype is int32 or int64.
constexpr bool is_integer(DType dtype) { return dtype == DType::int32 || dtype == DType::int64; }

/// Bytes in one element.
constexpr std::size_t element_size(DType dtype) {
  if (dtype == DType::float16 || dtype == DType::bfloat16) return 2;
  if (dtype == DType::float32 || dtype == DType::int32) return 4;
  return dtype == DType::complex128 ? 16 : 8;
}

/// The dtype whose elements are of type T.
template <class T>
constexpr DType dtype_of() {
  using U = std::remove_cv_t<T>;
  if constexpr (std::is_same_v<U, Float16>) {
    return DType::float16;
  } else if constexpr (std::is_same_v<U, BFloat16>) {
    return DType::bfloat16;
  } else if constexpr (std::is_same_v<U, float>) {
    return DType::float32;
  } else if constexpr (std::is_same_v<U, double>) {
    return DType::float64;
  } else if constexpr (std::is_same_v<U, std::complex<float>>) {
    return DType::complex64;
  } else if constexpr (std::is_same_v<U, std::complex<double>>) {
    return DType::complex128;
  } else {
    static_assert(std::is_integral_v<U> && std::is_signed_v<U> && sizeof(U) >= 4 && sizeof(U) <= 8,
                  "elements are float, double, std::complex of those, Float16, BFloat16, "
                  "std::int32_t or std::int64_t");
    return sizeof(U) == 4 ? DType::int32 : DType::int64;
  }
}

}  // namespace spgrad
