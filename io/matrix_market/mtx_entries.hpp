#pragma once

#include <cstddef>
#include <cstdint>
#include <spgrad/io.hpp>

#include "io/matrix_market/entry_lines.hpp"
#include "io/matrix_market/line_reader.hpp"
#include "io/matrix_market/mtx_header.hpp"
#include "src/core/host_memory.hpp"

namespace spgrad::detail::io {

// The entries in one block of a Matrix Market file.
template <class V>
struct BlockEntries {
  std::size_t count = 0;                // the arrays may be longer
  HostVector<std::int32_t> rows, cols;  // from 0; not set for an array
  HostVector<V> values;
  EntryLines lines;
  // Comments and blank lines before the first entry and after the last, which may go on in the
  // neighbouring blocks. In a block without entries, all are leading.
  std::size_t leading_comment_bytes = 0;
  std::size_t trailing_comment_bytes = 0;
};

// Overwrites `entries`, reusing its memory. If a line is rejected, it has those before that line.
template <class V>
void parse_mtx_entries(const LineBlock& block, const MtxHeader& header, DType dtype,
                       const FileLimits& limits, BlockEntries<V>& entries);

}  // namespace spgrad::detail::io
