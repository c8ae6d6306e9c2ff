#pragma once

#include <filesystem>
#include <map>
#include <spgrad/io.hpp>
#include <string>
#include <vector>

#include "io/checkpoint.hpp"
#include "io/limits.hpp"
#include "io/streams/stream.hpp"

namespace spgrad::detail::io {

// From the name of each tensor to that of its shard, a file in the folder of the index.
using ShardIndex = std::map<std::string, std::string>;

// A checkpoint in several safetensors files. Only those that hold a wanted tensor are opened.
class Shards final : public Checkpoint {
 public:
  // Reads `index`, which is JSON such as model.safetensors.index.json.
  // The path is as the caller gave it. In Hugging Face's cache it is a link, and the shards lie
  // beside the link, not beside its target.
  Shards(const std::filesystem::path& index_path, Stream& index, const FileLimits& limits,
         InflationBudget& budget);

  std::vector<std::string> names() const override;
  std::vector<Tensor> read(const std::vector<std::string>& names) override;

 private:
  std::vector<Tensor> read_shard(const std::string& shard, const std::vector<std::string>& names);

  std::filesystem::path folder_;
  ShardIndex index_;
  FileLimits limits_;
  InflationBudget* budget_;
};

}  // namespace spgrad::detail::io
