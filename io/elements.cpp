#include "io/elements.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "io/limits.hpp"
#include "io/streams/bad_input.hpp"
#include "src/core/format.hpp"
#include "src/core/operands.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail::io {
namespace {

// In place, from the last element back, so that none is overwritten before it is read.
template <class From, class To>
void widen_each(char* data, std::size_t count) {
  for (std::size_t i = count; i-- > 0;) {
    From stored = 0;
    std::memcpy(&stored, data + i * sizeof(From), sizeof(From));
    const To wide{stored};  // NOLINT(bugprone-signed-char-misuse): an int8 is a number
    std::memcpy(data + i * sizeof(To), &wide, sizeof(To));
  }
}

void check_uint64(char* data, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    std::uint64_t value = 0;
    std::memcpy(&value, data + i * sizeof value, sizeof value);
    if (value <= INT64_MAX) continue;
    reject(whole_file, "int64 can't hold the uint64 value {}; save the array as float64", value);
  }
}

void widen_booleans(char* data, std::size_t count) {
  for (char& byte : std::span(data, count)) byte = byte != 0 ? 1 : 0;
  widen_each<std::uint8_t, std::int32_t>(data, count);
}

constexpr std::array<ElementType, 15> types{
    {{"f2", "F16", DType::float16, 2},
     {"", "BF16", DType::bfloat16, 2},
     {"f4", "F32", DType::float32, 4},
     {"f8", "F64", DType::float64, 8},
     {"c8", "C64", DType::complex64, 8},
     {"c16", "", DType::complex128, 16},
     {"i4", "I32", DType::int32, 4},
     {"i8", "I64", DType::int64, 8},
     {"b1", "BOOL", DType::int32, 1, widen_booleans},
     {"i1", "I8", DType::int32, 1, widen_each<std::int8_t, std::int32_t>},
     {"i2", "I16", DType::int32, 2, widen_each<std::int16_t, std::int32_t>},
     {"u1", "U8", DType::int32, 1, widen_each<std::uint8_t, std::int32_t>},
     {"u2", "U16", DType::int32, 2, widen_each<std::uint16_t, std::int32_t>},
     {"u4", "U32", DType::int64, 4, widen_each<std::uint32_t, std::int64_t>},
     {"u8", "U64", DType::int64, 8, check_uint64}}};

const ElementType* find_type(std::string_view ElementType::*spelling, std::string_view code) {
  const auto* found = std::ranges::find(types, code, spelling);
  return code.empty() || found == types.end() ? nullptr : found;
}

// The two parts of a complex number keep their places.
void swap_byte_order(char* data, std::size_t count, const ElementType& type) {
  const std::size_t width = is_complex(type.dtype) ? type.bytes / 2 : type.bytes;
  for (std::size_t at = 0; at < count * type.bytes; at += width) {
    std::reverse(data + at, data + at + width);
  }
}

}  // namespace

const ElementType* numpy_type(std::string_view code) {
  return find_type(&ElementType::numpy, code);
}

const ElementType* safetensors_type(std::string_view code) {
  return find_type(&ElementType::safetensors, code);
}

const ElementType& element_type(DType dtype) {
  for (const ElementType& type : types) {
    if (type.dtype == dtype && type.convert == nullptr) return type;
  }
  reject(whole_file, "no file format has {}; convert to another dtype first", name(dtype));
}

std::int64_t checked_count(const Shape& shape) {
  if (shape.size() > max_rank) {
    reject(whole_file, "the array has more than {} dimensions; reshape it before saving", max_rank);
  }
  // Bytes must fit too; and so must the strides of an empty array, so zeros are left out.
  constexpr std::int64_t most = INT64_MAX / 16;
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) {
    if (extent > most / count) {
      reject(whole_file, "no array can have the shape {}; copy or download the file again", shape);
    }
    count *= std::max<std::int64_t>(extent, 1);
  }
  return std::find(shape.begin(), shape.end(), 0) == shape.end() ? count : 0;
}

Tensor read_elements(Stream& stream, const ElementType& type, std::endian order,
                     const Shape& shape) {
  const auto count = static_cast<std::size_t>(checked_count(shape));
  const bool is_there = stream.vouches_for(count * type.bytes);
  Tensor elements = raw::allocate(count == 0 ? shape : Shape{0}, {type.dtype});
  for (std::size_t done = 0; done < count;) {
    const std::size_t capacity = is_there ? count : trusted_capacity(done, count);
    const Tensor larger = raw::allocate(
        capacity == count ? shape : Shape{static_cast<std::int64_t>(capacity)}, {type.dtype});
    char* next = std::ranges::copy(bytes_of(elements), elements_of<char>(larger)).out;
    elements = larger;
    stream.read_exactly({next, (capacity - done) * type.bytes}, "its data");
    if (order != std::endian::native) swap_byte_order(next, capacity - done, type);
    if (type.convert != nullptr) type.convert(next, capacity - done);
    done = capacity;
  }
  return elements;
}

std::span<char> bytes_of(const Tensor& tensor) {
  return {elements_of<char>(tensor),
          static_cast<std::size_t>(tensor.numel()) * element_size(tensor.dtype())};
}

}  // namespace spgrad::detail::io
