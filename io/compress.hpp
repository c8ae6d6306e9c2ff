#pragma once

#include <spgrad/sparse.hpp>

#include "io/entries.hpp"

namespace spgrad::detail::io {

// Sorts the entries, and sums duplicates in their order. Unlike CooTensor::to_csr it rejects a sum
// that overflows, and keeps no map for a gradient to find its way back by.
CsrTensor compress(Entries entries);

}  // namespace spgrad::detail::io
