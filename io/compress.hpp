#pragma once

#include <cstdint>
#include <spgrad/sparse.hpp>

#include "io/entries.hpp"

namespace spgrad::detail::io {

// Sorts the entries, and sums duplicates in their order. Unlike CooTensor::to_csr it rejects a sum
// that overflows, and keeps no map for a gradient to find its way back by. If the entries are
// part of a file's matrix, the error counts their rows on from `first_row`.
CsrTensor compress(Entries entries, std::int64_t first_row = 0);

}  // namespace spgrad::detail::io
