// One NumPy array, in a file of its own or as a member of an .npz archive.
#pragma once

#include <span>
#include <spgrad/tensor.hpp>
#include <string>
#include <string_view>

#include "io/streams/stream.hpp"

namespace spgrad::detail::io {

struct NpyArray {
  Tensor elements;  // contiguous, in its own dtype
  bool is_bool;     // which no dtype tells
};

// Each reads the stream to its end.

// An array of numbers.
NpyArray read_npy(Stream& stream, const FileLimits& limits);
// An array of one short ASCII string, saved as bytes or as text.
std::string read_npy_word(Stream& stream, const FileLimits& limits);

// The two parts of an .npy file. It doesn't own the elements.
struct NpyImage {
  std::string header;
  std::span<const char> elements;
};

NpyImage npy_image(std::span<const char> elements, DType dtype, const Shape& shape);
NpyImage npy_image(std::string_view word);

}  // namespace spgrad::detail::io
