#pragma once

#include <cstdint>
#include <map>
#include <spgrad/io.hpp>
#include <string>
#include <vector>

#include "io/checkpoint.hpp"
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

// A safetensors file: the length of a JSON header, the header, then the tensors' bytes end to end.
class Safetensors final : public Checkpoint {
 public:
  // Reads the header. It must not outlive `bytes`.
  Safetensors(Stream& bytes, const FileLimits& limits);

  std::vector<std::string> names() const override;
  bool has(const std::string& name) const { return records_.contains(name); }
  // Seeks past the other tensors, and checks the length of the whole file.
  std::vector<Tensor> read(const std::vector<std::string>& names) override;

 private:
  Stream* bytes_;
  FileLimits limits_;
  TensorRecords records_;
  std::uint64_t data_bytes_;
};

}  // namespace spgrad::detail::io
