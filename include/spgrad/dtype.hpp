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
enum class DType { float16, bfloat16, float32, float64, complex64, complex128, int32, int64 };

/// An element of a float16 tensor: IEEE binary16. A storage type, without arithmetic.
struct SPGRAD_API Float16 {
  std::uint16_t bits;

  Float16() = default;
  explicit Float16(float value);  ///< Rounds to nearest, ties to even.
  explicit operator float() const;
};

/// An element of a bfloat16 tensor: the upper half of a float. A storage type, without arithmetic.
struct SPGRAD_API BFloat16 {
  std::uint16_t bits;

  BFloat16() = default;
  explicit BFloat16(float value);  ///< Rounds to nearest, ties to even.
  explicit operator float() const;
};

/// The enumerator's name, such as "float32".
SPGRAD_API std::string_view name(DType dtype);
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
