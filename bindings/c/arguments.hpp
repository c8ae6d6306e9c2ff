// C's arguments as C++ values, checked. A plain Error here is SPGRAD_INVALID_ARGUMENT, and `name`
// is the parameter's, for messages.
#pragma once

#include <spgrad/spgrad.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>

#include "src/core/fail.hpp"
#include "src/tensor/borrowed.hpp"

namespace spgrad::detail::capi {

template <class T>
T* required(T* pointer, const char* name) {
  if (pointer == nullptr) fail<Error>("{} is null; pass a valid pointer", name);
  return pointer;
}

// Each C enumerator with what it stands for.
template <class T>
using Meanings = std::initializer_list<std::pair<std::int32_t, T>>;

template <class T>
T look_up(Meanings<T> table, std::int32_t value, const char* type) {
  for (const auto& [enumerator, meaning] : table) {
    if (enumerator == value) return meaning;
  }
  fail<Error>("{} is not a valid {}; use 0 to {}", value, type, table.size() - 1);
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
