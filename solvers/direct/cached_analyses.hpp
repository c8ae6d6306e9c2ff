// What a pattern keeps for the direct solvers; see Note [Plans].
#pragma once

#include "solvers/direct/symbolic/stages.hpp"
#include "sparse/pattern/pattern.hpp"

namespace spgrad::detail {

// Whether nearly every entry's mirror image is stored.
bool has_symmetric_pattern(const Pattern& pattern);

// One of the two is set.
struct Structure {
  std::shared_ptr<const Analysis> whole;
  std::shared_ptr<const std::vector<Stage>> stages;
};

// Of the matrix as it is. `check_size` is as in Analysis.
Structure whole_structure(const Pattern& pattern, FunctionRef<void(double)> check_size);

// With the rows in an order that leaves no gap in the diagonal, or as they are if it is empty. Only
// the last order's is kept, and it depends on values only through that key.
Structure reduced_structure(const Pattern& pattern, const IndexVector& row_sources,
                            FunctionRef<void(double)> check_size);

}  // namespace spgrad::detail
