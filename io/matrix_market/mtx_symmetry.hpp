#pragma once

#include <spgrad/dtype.hpp>

#include "io/entries.hpp"
#include "io/matrix_market/entry_lines.hpp"
#include "io/matrix_market/mtx_header.hpp"

namespace spgrad::detail::io {

// What follows the size line of a Matrix Market file, in the file's order.
struct MtxBody {
  Entries entries;  // those of an array have no rows and columns
  EntryLines lines;
};

// The whole matrix of a file whose symmetry isn't general: a dense one for an array, or else the
// entries and then the mirror image of each that is off the diagonal. An entry may lie on either
// side, but a position given on both is rejected, as is a diagonal that breaks the symmetry, and
// an image that `dtype` can't hold. The values stay of type V.
template <class V>
Stored expand_symmetry(const MtxBody& body, const MtxHeader& header, DType dtype);

}  // namespace spgrad::detail::io
