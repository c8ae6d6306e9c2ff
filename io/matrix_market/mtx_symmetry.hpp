#pragma once

#include <spgrad/dtype.hpp>

#include "io/entries.hpp"
#include "io/matrix_market/mtx_body.hpp"
#include "io/matrix_market/mtx_header.hpp"

namespace spgrad::detail::io {

// The whole matrix of a file whose symmetry isn't general: a dense one for an array, or else the
// entries and then the mirror image of each that is off the diagonal. An entry may lie on either
// side, but a position given on both is rejected, as is a diagonal that breaks the symmetry, and
// an image that `dtype` can't hold. The values stay of type V.
template <class V>
Stored expand_symmetry(const MtxBody& body, const MtxHeader& header, DType dtype);

}  // namespace spgrad::detail::io
