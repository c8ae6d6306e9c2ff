#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <spgrad/tensor.hpp>
#include <type_traits>
#include <vector>

namespace spgrad {

namespace detail {
SPGRAD_API Tensor copy_elements(const void* data, std::size_t count, DType dtype,
                                const Shape& shape);

// Elements that the library shares with other code.
struct Memory {
  const void* data;
  Options options;
  Shape shape;
  std::optional<Shape> strides;  // row-major if empty
  bool read_only;
  std::shared_ptr<const void> owner{};  // keeps them alive, if anything does
};
// `op` names the errors.
SPGRAD_API Tensor adopt(const char* op, const Memory& memory);
SPGRAD_API Memory expose(const char* op, const Tensor& tensor);
}  // namespace detail

/// A CPU tensor with a copy of `values`, taken in row-major order. The dtype is T's.
template <class T>
Tensor tensor(const std::vector<T>& values, const Shape& shape) {
  return detail::copy_elements(values.data(), values.size(), dtype_of<T>(), shape);
}

/// The same, with one dimension.
template <class T>
Tensor tensor(const std::vector<T>& values) {
  return tensor(values, {static_cast<std::int64_t>(values.size())});
}

/// A CPU tensor over the caller's row-major memory, which must outlive it and its views.
/// A `const T` makes it read-only. The caller's own writes can't be seen, so an op that needs the
/// elements for backward saves a copy.
template <class T>
Tensor borrow(T* data, const Shape& shape) {
  return detail::adopt("borrow", {data, {dtype_of<T>()}, shape, {}, std::is_const_v<T>});
}

/// The same with strides, in elements, and on any device. Strides may be zero or negative.
template <class T>
Tensor borrow(T* data, const Shape& shape, const Shape& strides, Device device = Device::cpu()) {
  return detail::adopt("borrow",
                       {data, {dtype_of<T>(), device}, shape, strides, std::is_const_v<T>});
}

/// A tensor whose elements are not initialised.
SPGRAD_API Tensor empty(const Shape& shape, Options options = {});
/// The same, so that `empty({2, 3})` isn't `std::empty` where both namespaces are in use.
template <std::integral T>
Tensor empty(std::initializer_list<T> shape) {
  return empty(std::vector<std::int64_t>(shape.begin(), shape.end()), {});
}
/// A tensor of zeros.
SPGRAD_API Tensor zeros(const Shape& shape, Options options = {});
/// A tensor of ones.
SPGRAD_API Tensor ones(const Shape& shape, Options options = {});
/// A tensor whose every element is `value`.
SPGRAD_API Tensor full(const Shape& shape, Scalar value, Options options = {});
/// Zeros with x's shape, dtype and device.
SPGRAD_API Tensor zeros_like(const Tensor& x);
/// Ones with x's shape, dtype and device.
SPGRAD_API Tensor ones_like(const Tensor& x);
/// 0, 1, ..., end - 1. The dtype must hold them all exactly; for indices, pass `{DType::int64}`.
SPGRAD_API Tensor arange(std::int64_t end, Options options = {});
/// The number would be truncated; use `linspace`.
template <std::floating_point T>
Tensor arange(T use_linspace, Options options = {}) = delete;
/// `count` evenly spaced numbers that start at `first` and end at `last`. Not for integers.
SPGRAD_API Tensor linspace(double first, double last, std::int64_t count, Options options = {});
/// The n × n identity.
SPGRAD_API Tensor eye(std::int64_t n, Options options = {});
/// Uniform samples in [0, 1), in both parts if complex. A seed gives the same on every device.
SPGRAD_API Tensor rand(const Shape& shape, std::uint64_t seed, Options options = {});
/// Normal samples of mean 0 and variance 1. A seed gives the same tensor on every device.
SPGRAD_API Tensor randn(const Shape& shape, std::uint64_t seed, Options options = {});

}  // namespace spgrad
