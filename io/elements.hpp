// Arrays of binary numbers, as NumPy and safetensors both store them.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <spgrad/tensor.hpp>
#include <string_view>

#include "io/streams/stream.hpp"
#include "src/tensor/tensor_impl.hpp"

namespace spgrad::detail::io {

// How a file stores one element.
struct ElementType {
  std::string_view numpy;        // the descr without its byte order; empty if NumPy has none
  std::string_view safetensors;  // likewise
  DType dtype;                   // what it loads as: the narrowest that holds it
  std::size_t bytes;
  // Turns `count` stored elements into the dtype's, which have room at `data`. Null if they are so.
  void (*convert)(char* data, std::size_t count) = nullptr;
};

// Each is null for a type that no dtype holds.
const ElementType* numpy_type(std::string_view code);
const ElementType* safetensors_type(std::string_view code);
const ElementType& element_type(DType dtype);

// The elements of a declared shape. Rejects one that no tensor can have.
std::int64_t checked_count(const Shape& shape);

// Reads a row-major array. Memory follows the bytes that are there, not the shape.
Tensor read_elements(Stream& stream, const ElementType& type, std::endian order,
                     const Shape& shape);

// The memory of a contiguous host tensor.
std::span<char> bytes_of(const Tensor& tensor);

// The same as elements, where T has the layout of its dtype.
template <class T>
T* elements_of(const Tensor& tensor) {
  return reinterpret_cast<T*>(view_of(tensor).data);
}

}  // namespace spgrad::detail::io
