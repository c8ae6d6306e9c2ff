// The start of an .npy file: a magic string, a version, and a Python dict that describes the array.
#pragma once

#include <spgrad/shape.hpp>
#include <string>
#include <string_view>

#include "io/streams/stream.hpp"

namespace spgrad::detail::io {

struct NpyHeader {
  std::string descr;  // such as "<f4"
  bool fortran_order = false;
  Shape shape;
};

// Versions 1 to 3. Leaves `stream` at the first element.
NpyHeader read_npy_header(Stream& stream, const FileLimits& limits);

// All that comes before the elements of a row-major array, in version 1.
std::string npy_header(std::string_view descr, const Shape& shape);

}  // namespace spgrad::detail::io
