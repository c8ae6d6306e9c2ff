#pragma once

#include <optional>
#include <spgrad/io.hpp>

#include "io/entries.hpp"
#include "io/limits.hpp"
#include "io/streams/byte_source.hpp"

namespace spgrad::detail::io {

// Dense for an `array`. Without `wanted`, in the dtype of the banner's field.
Stored read_mtx(ByteSource& bytes, std::optional<DType> wanted, Target target,
                const FileLimits& limits);

}  // namespace spgrad::detail::io
