// The pattern of some rows and columns of a matrix.
#pragma once

#include <memory>

#include "sparse/pattern/pattern.hpp"

namespace spgrad::detail {

struct Subpattern {
  Pattern::Ptr pattern;                     // canonical
  std::shared_ptr<const IndexMap> entries;  // for each of its entries, the source's
};

// For a canonical source. Indices may come in any order, and repeat; null `cols` stands for all.
// The time follows the indices and the entries in the chosen rows, and not the source's size.
Subpattern subpattern(const Pattern& source, const IndexMap& rows, const IndexMap* cols);

}  // namespace spgrad::detail
