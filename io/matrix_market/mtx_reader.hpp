#pragma once

#include <cstdint>
#include <optional>
#include <spgrad/io.hpp>

#include "io/entries.hpp"
#include "io/file_rows.hpp"
#include "io/limits.hpp"
#include "io/matrix_market/mtx_header.hpp"
#include "io/streams/byte_source.hpp"

namespace spgrad::detail::io {

// Dense for an `array`. Without `wanted`, in the dtype of the banner's field.
Stored read_mtx(ByteSource& bytes, std::optional<DType> wanted, Target target,
                const FileLimits& limits);

struct MtxSummary {
  MtxHeader header;
  RowRange rows;               // those chosen
  std::uint64_t checksum = 0;  // of the entries in all rows
};

// The chosen rows, as a matrix of their own. Of an array, the elements that are not zero as
// written.
Entries read_mtx_rows(ByteSource& bytes, RowChoice choose, std::optional<DType> wanted,
                      const FileLimits& limits, MtxSummary& summary);

}  // namespace spgrad::detail::io
