#pragma once

#include <cstdint>
#include <map>
#include <spgrad/io.hpp>
#include <string>
#include <vector>

#include "io/streams/stream.hpp"

namespace spgrad::detail::io {

// What a safetensors header says of one tensor. Only its form has been checked.
struct TensorRecord {
  std::string dtype;
  Shape shape;
  std::uint64_t begin = 0;  // in bytes, from the end of the header
  std::uint64_t end = 0;
};

using TensorRecords = std::map<std::string, TensorRecord>;

struct SafetensorsHeader {
  std::string text;
  TensorRecords records;
  std::map<std::string, std::string> metadata;  // only the keys that save_state writes
};

// A safetensors file: the length of a JSON header, the header, then the tensors' bytes end to end.
class Safetensors {
 public:
  // Reads the header. It must not outlive `bytes`.
  Safetensors(Stream& bytes, const FileLimits& limits);

  const SafetensorsHeader& header() const { return header_; }
  // Seeks past the other arrays, and checks the length of the whole file. Call it once.
  std::map<std::string, Tensor> read_arrays(std::vector<std::string> names);

 private:
  Stream* bytes_;
  SafetensorsHeader header_;
  std::uint64_t data_bytes_;
};

}  // namespace spgrad::detail::io
