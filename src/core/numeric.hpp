// Arithmetic on single elements, the same on every device. C++17, so that nvcc takes it.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <spgrad/dtype.hpp>
#include <type_traits>

#ifdef __CUDACC__
#define SPGRAD_HOST_DEVICE __host__ __device__
// For a template that runs wherever its visitor can.
#define SPGRAD_ANY_VISITOR _Pragma("nv_exec_check_disable")
#else
#define SPGRAD_HOST_DEVICE
#define SPGRAD_ANY_VISITOR
#endif

namespace spgrad::detail {

// std::complex's layout. Its own product calls a library routine, and devices can't use it.
template <class T>
struct Complex {
  T re, im;

  SPGRAD_HOST_DEVICE friend Complex operator-(Complex a) { return {-a.re, -a.im}; }
  SPGRAD_HOST_DEVICE friend Complex operator+(Complex a, Complex b) {
    return {a.re + b.re, a.im + b.im};
  }
  SPGRAD_HOST_DEVICE friend Complex operator-(Complex a, Complex b) {
    return {a.re - b.re, a.im - b.im};
  }
  SPGRAD_HOST_DEVICE friend Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }
  // Smith's method, which doesn't overflow where the quotient wouldn't.
  SPGRAD_HOST_DEVICE friend Complex operator/(Complex a, Complex b) {
    if (b.im == 0) return {a.re / b.re, a.im / b.re};
    if (std::fabs(b.re) >= std::fabs(b.im)) {
      const T ratio = b.im / b.re;
      const T scale = b.re + b.im * ratio;
      return {(a.re + a.im * ratio) / scale, (a.im - a.re * ratio) / scale};
    }
    const T ratio = b.re / b.im;
    const T scale = b.re * ratio + b.im;
    return {(a.re * ratio + a.im) / scale, (a.im * ratio - a.re) / scale};
  }
};

// A signed integer whose overflow wraps instead of being undefined.
template <class T>
struct Wrapping {
  using Bits = std::make_unsigned_t<T>;
  T value;

  SPGRAD_HOST_DEVICE friend Wrapping operator-(Wrapping a) { return Wrapping{} - a; }
  SPGRAD_HOST_DEVICE friend Wrapping operator+(Wrapping a, Wrapping b) {
    return {static_cast<T>(static_cast<Bits>(a.value) + static_cast<Bits>(b.value))};
  }
  SPGRAD_HOST_DEVICE friend Wrapping operator-(Wrapping a, Wrapping b) {
    return {static_cast<T>(static_cast<Bits>(a.value) - static_cast<Bits>(b.value))};
  }
  SPGRAD_HOST_DEVICE friend Wrapping operator*(Wrapping a, Wrapping b) {
    return {static_cast<T>(static_cast<Bits>(a.value) * static_cast<Bits>(b.value))};
  }
  SPGRAD_HOST_DEVICE friend bool operator<=(Wrapping a, Wrapping b) { return a.value <= b.value; }
};

using Complex64 = Complex<float>;
using Complex128 = Complex<double>;
using Int32 = Wrapping<std::int32_t>;
using Int64 = Wrapping<std::int64_t>;

template <class T>
constexpr bool is_half_v = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;
template <class T>
constexpr bool is_complex_v = std::is_same_v<T, Complex64> || std::is_same_v<T, Complex128>;
template <class T>
constexpr bool is_integer_v = std::is_same_v<T, Int32> || std::is_same_v<T, Int64>;

constexpr bool is_half(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }

constexpr DType math_dtype(DType dtype) { return is_half(dtype) ? DType::float32 : dtype; }

constexpr DType real_dtype(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::complex64 ? DType::float32 : DType::float64;
}

// Families of dtypes, for kernels that take only some.
constexpr bool is_any_dtype(DType /*dtype*/) { return true; }
constexpr bool is_ordered(DType dtype) { return !is_complex(dtype); }
constexpr bool is_floating(DType dtype) { return !is_integer(dtype); }
constexpr bool is_real_floating(DType dtype) { return is_ordered(dtype) && is_floating(dtype); }
constexpr bool is_full_width(DType dtype) { return !is_half(dtype); }
constexpr bool is_float_or_double(DType dtype) {
  return is_real_floating(dtype) && !is_half(dtype);
}

template <class T>
constexpr DType dtype_of_element() {
  if constexpr (is_complex_v<T>) {
    return sizeof(T) == 8 ? DType::complex64 : DType::complex128;
  } else if constexpr (is_integer_v<T>) {
    return sizeof(T) == 4 ? DType::int32 : DType::int64;
  } else {
    return dtype_of<T>();
  }
}

// The type in which arithmetic on elements of type T is done.
template <class T>
using Math = std::conditional_t<is_half_v<T>, float, T>;

// Note [Long sums]. The error of a single-precision sum grows with its length, and up to this one
// it stays below 10⁻⁴ of the terms' total size. A longer sum is cut into pieces, or widened, so
// that it is added up as a Total. Shorter ones pay nothing for that.
constexpr std::int64_t max_short_sum = 2048;

constexpr DType total_dtype(DType dtype) {
  if (is_integer(dtype)) return dtype;
  return is_complex(dtype) ? DType::complex128 : DType::float64;
}

template <class T>
using Total =
    std::conditional_t<is_integer_v<T>, T, std::conditional_t<is_complex_v<T>, Complex128, double>>;

template <class T>
constexpr bool has_wider_total_v = !std::is_same_v<T, Total<T>>;

template <class To, class From>
SPGRAD_HOST_DEVICE To reinterpret_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class T>
SPGRAD_HOST_DEVICE T widen(T x) {
  return x;
}

SPGRAD_HOST_DEVICE inline float widen(BFloat16 x) {
  return reinterpret_bits<float>(std::uint32_t{x.bits} << 16);
}

SPGRAD_HOST_DEVICE inline float widen(Float16 x) {
  const std::uint32_t sign = (x.bits & 0x8000U) << 16;
  const std::uint32_t magnitude = x.bits & 0x7fffU;
  std::uint32_t bits = (magnitude << 13) + ((magnitude >= 0x7c00U ? 224U : 112U) << 23);
  if (magnitude < 0x400U) {  // subnormal: a count of 2^-24
    bits = reinterpret_bits<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  }
  return reinterpret_bits<float>(sign | bits);
}

// Drops `count` low bits, rounding to nearest with ties to even.
SPGRAD_HOST_DEVICE inline std::uint32_t round_off(std::uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1U)) >> count;
}

template <class T>
SPGRAD_HOST_DEVICE T narrow(Math<T> x) {
  if constexpr (is_half_v<T>) {
    const auto bits = reinterpret_bits<std::uint32_t>(x);
    const std::uint32_t magnitude = bits & 0x7fffffffU;
    const bool is_nan = magnitude > 0x7f800000U;
    std::uint32_t half = 0;
    if constexpr (std::is_same_v<T, BFloat16>) {
      half = is_nan ? 0x7fc0U : round_off(magnitude, 16);
    } else if (magnitude >= (143U << 23)) {  // 2^16 and above
      half = is_nan ? 0x7e00U : 0x7c00U;
    } else if (magnitude >= (113U << 23)) {
      half = round_off(magnitude - (112U << 23), 13);
    } else {  // Floats near 0.5 are 2^-24 apart, so this sum rounds to a subnormal's bits.
      half = reinterpret_bits<std::uint32_t>(std::fabs(x) + 0.5F) - 0x3f000000U;
    }
    T result{};
    result.bits = static_cast<std::uint16_t>(((bits >> 16) & 0x8000U) | half);
    return result;
  } else {
    return x;
  }
}

// Truncates and saturates, and takes NaN to 0: a plain cast is undefined there.
template <class Int, class Real>
SPGRAD_HOST_DEVICE Int saturate(Real x) {
  constexpr auto highest = static_cast<Int>(~std::make_unsigned_t<Int>{0} >> 1);
  constexpr Int lowest = -highest - 1;
  if (x >= -static_cast<Real>(lowest)) return highest;
  if (x > static_cast<Real>(lowest)) return static_cast<Int>(x);
  return x < 0 ? lowest : 0;
}

// Between any two element types. Complex to real keeps the real part.
template <class To, class From>
SPGRAD_HOST_DEVICE To convert(From x) {
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (is_half_v<From>) {
    return convert<To>(widen(x));
  } else if constexpr (is_half_v<To>) {
    return narrow<To>(convert<float>(x));
  } else if constexpr (is_complex_v<To> && is_complex_v<From>) {
    return {static_cast<decltype(To::re)>(x.re), static_cast<decltype(To::re)>(x.im)};
  } else if constexpr (is_complex_v<To>) {
    return {convert<decltype(To::re)>(x), 0};
  } else if constexpr (is_complex_v<From>) {
    return convert<To>(x.re);
  } else if constexpr (is_integer_v<To> && is_integer_v<From>) {
    return {static_cast<decltype(To::value)>(x.value)};
  } else if constexpr (is_integer_v<To>) {
    return {saturate<decltype(To::value)>(x)};
  } else if constexpr (is_integer_v<From>) {
    return static_cast<To>(x.value);
  } else {
    return static_cast<To>(x);
  }
}

// A sum divided by a count, as an element. Integer sums are never divided.
template <class T>
SPGRAD_HOST_DEVICE T finish_sum(Total<T> total, double divisor) {
  if constexpr (is_integer_v<T>) {
    return total;
  } else {
    return convert<T>(total / convert<Total<T>>(divisor));
  }
}

[[noreturn]] void refuse_dtype(DType dtype);

// For a dispatch that has no code for the dtype. To do nothing would pass off garbage as a result.
[[noreturn]] SPGRAD_HOST_DEVICE inline void no_kernel_for([[maybe_unused]] DType dtype) {
#ifdef __CUDA_ARCH__
  __trap();
  __builtin_unreachable();
#else
  refuse_dtype(dtype);
#endif
}

// Calls visitor(T{}) with the dtype's element type: the one place where a dtype becomes a type.
SPGRAD_ANY_VISITOR
template <class Visitor>
SPGRAD_HOST_DEVICE decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  switch (dtype) {
    case DType::float16:
      return visitor(Float16{});
    case DType::bfloat16:
      return visitor(BFloat16{});
    case DType::float32:
      return visitor(float{});
    case DType::float64:
      return visitor(double{});
    case DType::complex64:
      return visitor(Complex64{});
    case DType::complex128:
      return visitor(Complex128{});
    case DType::int32:
      return visitor(Int32{});
    case DType::int64:
      return visitor(Int64{});
  }
  no_kernel_for(dtype);
}

// The same, compiled only for a family that the dtype is known to be in.
template <bool (*InFamily)(DType), class Visitor>
void visit_dtype_where(DType dtype, const Visitor& visitor) {
  visit_dtype(dtype, [&](auto element) {
    if constexpr (InFamily(dtype_of_element<decltype(element)>())) {
      visitor(element);
    } else {
      no_kernel_for(dtype);
    }
  });
}

}  // namespace spgrad::detail
