#pragma once

#include <optional>
#include <spgrad/io.hpp>

#include "sparse/io/byte_source.hpp"
#include "sparse/io/entries.hpp"
#include "sparse/io/limits.hpp"

namespace spgrad::detail::io {

// Dense for an `array`. Without `wanted`, in the dtype of the banner's field.
Stored read_mtx(ByteSource& bytes, std::optional<DType> wanted, Target target,
                const FileLimits& limits);

}  // namespace spgrad::detail::io
