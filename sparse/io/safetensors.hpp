// A safetensors file: the length of a JSON header, the header, then the tensors' bytes end to end.
#pragma once

#include <optional>
#include <spgrad/io.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "sparse/io/byte_source.hpp"

namespace spgrad::detail::io {

// Each checks the whole file's layout and length, and seeks past the tensors that it doesn't need.

std::vector<std::string> safetensors_names(ByteSource& bytes, const FileLimits& limits);
Tensor read_safetensors(ByteSource& bytes, std::optional<std::string_view> name,
                        const FileLimits& limits);

}  // namespace spgrad::detail::io
