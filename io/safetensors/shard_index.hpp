#pragma once

#include <map>
#include <spgrad/io.hpp>
#include <string>

#include "io/streams/stream.hpp"

namespace spgrad::detail::io {

// From the name of each tensor to that of its shard, a file in the folder of the index.
using ShardIndex = std::map<std::string, std::string>;

// Reads JSON such as model.safetensors.index.json. All but its weight_map is passed over.
ShardIndex read_shard_index(Stream& bytes, const FileLimits& limits);

}  // namespace spgrad::detail::io
