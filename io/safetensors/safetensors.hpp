#pragma once

#include <cstdint>
#include <spgrad/io.hpp>
#include <string>
#include <vector>

#include "io/checkpoint.hpp"
#include "io/safetensors/safetensors_header.hpp"
#include "io/streams/stream.hpp"

namespace spgrad::detail::io {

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
