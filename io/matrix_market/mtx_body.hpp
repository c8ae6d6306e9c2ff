#pragma once

#include <spgrad/io.hpp>

#include "io/entries.hpp"
#include "io/matrix_market/entry_lines.hpp"
#include "io/matrix_market/line_reader.hpp"
#include "io/matrix_market/mtx_header.hpp"

namespace spgrad::detail::io {

// What follows the size line of a Matrix Market file, in the file's order.
struct MtxBody {
  Entries entries;  // those of an array have no rows and columns
  EntryLines lines;
};

// Reads the rest of the file: as many entries as the header claims, each within its sizes and with
// a value that `dtype` holds. Of several faults, it reports the first. V is the type of the values,
// the widest of the dtype's kind: std::int64_t, double or std::complex<double>.
template <class V>
MtxBody read_mtx_body(LineReader& lines, const MtxHeader& header, DType dtype,
                      const FileLimits& limits);

}  // namespace spgrad::detail::io
