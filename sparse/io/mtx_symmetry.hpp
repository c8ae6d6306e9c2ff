#pragma once

#include <spgrad/dtype.hpp>

#include "sparse/io/mtx_entries.hpp"
#include "sparse/io/mtx_header.hpp"

namespace spgrad::detail::io {

// For a file whose symmetry isn't general: appends the mirror image of each entry off the diagonal,
// after giving those of an array their indices. An entry may lie on either side of the diagonal,
// but a position given on both sides is rejected, as is a diagonal that breaks the symmetry.
template <class V>
void expand_symmetry(MtxEntries<V>& entries, const MtxHeader& header, DType dtype);

}  // namespace spgrad::detail::io
