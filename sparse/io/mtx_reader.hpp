#pragma once

#include <optional>
#include <spgrad/io.hpp>
#include <variant>

#include "sparse/io/byte_source.hpp"

namespace spgrad::detail::io {

// A tensor in the layout that its file has.
using Stored = std::variant<Tensor, CooTensor>;

Stored read_mtx(ByteSource& bytes, std::optional<DType> wanted, const FileLimits& limits);

}  // namespace spgrad::detail::io
