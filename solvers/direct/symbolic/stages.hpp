// The block triangular form of an unsymmetric matrix. Only its diagonal blocks need factors, so a
// triangular matrix has no fill, though A + Aᵀ might fill in badly.
#pragma once

#include <memory>
#include <vector>

#include "solvers/direct/symbolic/analysis.hpp"

namespace spgrad::detail {

// A diagonal block, or several small ones together.
struct Stage {
  IndexVector rows, cols;  // of the matrix, matched in pairs
  IndexVector entries;     // the matrix's, within the stage, row by row
  // The other entries of those rows, whose columns are of earlier stages.
  IndexVector coupling_starts, couplings;
  std::shared_ptr<const Analysis> analysis;
};

// In the order in which they can be solved. Empty if one would hold nearly all the rows.
// `row_sources` is as in Graph, and leaves no gap in the diagonal.
std::vector<Stage> find_stages(const CsrView& a, std::span<const std::int32_t> row_sources,
                               FunctionRef<void(double)> check_size);

}  // namespace spgrad::detail
