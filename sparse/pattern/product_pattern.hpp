#pragma once

#include "sparse/pattern/pattern.hpp"

namespace spgrad::detail {

// The canonical pattern of a @ b. A result whose values, at
// `value_size` bytes for each of `items` an entry, are above the allocation limit is a MemoryError
// before any of it is allocated.
Paired product_pattern(const Pattern& a, const Pattern& b, std::size_t items,
                       std::size_t value_size);

}  // namespace spgrad::detail
