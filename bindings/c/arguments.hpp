// C's arguments as C++ values, checked. A plain Error here is SPGRAD_INVALID_ARGUMENT, and `name`
// is the parameter's, for messages.
#pragma once

#include <spgrad/spgrad.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>

#include "src/core/fail.hpp"
#include "src/tensor/borrowed.hpp"

namespace spgrad::detail::capi {

template <class T>
T* required(T* pointer, const char* name) {
  if (pointer == nullptr) fail<Error>("{} is null; pass a valid pointer", name);
  return pointer;
}

// What a C enumerator stands for, from a table in the order of their values.
template <class T, std::size_t count>
T look_up(const std::array<T, count>& table, std::int32_t value, const char* type) {
  const auto index = static_cast<std::size_t>(value);
  if (index >= count) fail<Error>("{} is not a valid {}; use 0 to {}", value, type, count - 1);
  return table[index];
}

DType to_dtype(spgrad_dtype dtype);
// Empty for SPGRAD_AS_STORED.
std::optional<DType> to_file_dtype(spgrad_dtype dtype);
spgrad_dtype from_dtype(DType dtype);

Device to_device(std::int32_t device);
std::int32_t from_device(Device device);

Shape to_shape(std::int32_t ndim, const std::int64_t* extents, const char* name);

// ---- Views

// For ops that are not recorded and keep no operand. Neither allocates.
ScopedTensor scoped_input(const spgrad_view* view, const char* name);
ScopedTensor scoped_output(const spgrad_view* view, const char* name);

// For all other ops. It must still not outlive the call.
Tensor input(const spgrad_view* view, const char* name);

// Where a result goes once it is complete, so that a call that fails has written nothing.
class Output {
 public:
  Output(const spgrad_view* view, const char* name)
      : target_(scoped_output(view, name)), name_(name) {}

  void check_fits(const Tensor& result) const;
  void write(const Tensor& result) const;

 private:
  ScopedTensor target_;
  const char* name_;
};

// ---- Structs that may grow
//
// Note [Struct sizes]. Each has had one size so far. When one grows, accept its earlier sizes too,
// and copy no more than the caller has. Leave no padding, where a new field would meet garbage.

void check_struct_size(std::size_t given, std::size_t known, const char* name);
void check_rest_is_zero(const void* options, std::size_t given, std::size_t known);

// The defaults for a null pointer.
template <class T>
T read_options(const T* options, const char* name) {
  if (options == nullptr) return {};
  check_struct_size(options->struct_size, sizeof(T), name);
  check_rest_is_zero(options, options->struct_size, sizeof(T));
  return *options;
}

// The target's size has been checked.
template <class T>
void write_struct(T* target, T value) {
  value.struct_size = target->struct_size;
  std::memset(target, 0, value.struct_size);
  *target = value;
}

}  // namespace spgrad::detail::capi
