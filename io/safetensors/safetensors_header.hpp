#pragma once

#include <cstdint>
#include <map>
#include <spgrad/io.hpp>
#include <string>
#include <string_view>

namespace spgrad::detail::io {

// What a safetensors header says of one tensor. Only its form has been checked.
struct TensorRecord {
  std::string dtype;
  Shape shape;
  std::uint64_t begin = 0;  // in bytes, from the end of the header
  std::uint64_t end = 0;
};

using TensorRecords = std::map<std::string, TensorRecord>;

// Metadata and unknown fields are passed over.
TensorRecords parse_safetensors_header(std::string_view json, const FileLimits& limits);

}  // namespace spgrad::detail::io
