#pragma once

#include <map>
#include <set>
#include <spgrad/io.hpp>
#include <string>
#include <vector>

#include "io/checkpoint.hpp"
#include "io/safetensors/safetensors.hpp"

namespace spgrad::detail::io {

// A safetensors file as the tensors that were saved in it. If save_state wrote it, some may be
// sparse or complex, and all that is read is checked. In any other file each is just an array.
class StateReader final : public Checkpoint {
 public:
  // Reads and checks the header. It must not outlive `bytes`.
  StateReader(Stream& bytes, const FileLimits& limits);

  std::vector<std::string> names() const override;
  bool has(const std::string& name) const { return dense_.contains(name) || is_sparse(name); }
  bool is_sparse(const std::string& name) const { return sparse_.contains(name); }

  // Each takes distinct names from among those, and only one of the two may be called, once.
  std::vector<Tensor> read(const std::vector<std::string>& names) override;
  StateDict read_state(const std::vector<std::string>& names);

 private:
  struct SparseEntry {
    SparseLayout layout;
    Shape size;
  };

  void take_metadata(const std::string& key, const std::string& value);
  void take_sparse(const std::string& name, SparseLayout layout, std::string_view size);
  const TensorRecord& record_of(const std::string& array) const;
  Shape shape_of(const std::string& array) const;
  Tensor checked_array(const std::string& array, const Tensor& stored) const;

  Safetensors file_;
  FileLimits limits_;
  std::set<std::string> dense_;
  std::map<std::string, SparseEntry> sparse_;
  std::set<std::string> complex_;                 // arrays
  std::map<std::string, std::string> checksums_;  // of every array, or of none
};

}  // namespace spgrad::detail::io
