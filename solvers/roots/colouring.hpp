// Which passes of autograd give every entry of a sparse Jacobian (Curtis, Powell and Reid, 1974).
#pragma once

#include <memory>
#include <vector>

#include "sparse/pattern/pattern.hpp"

namespace spgrad::detail {

// Rows that share no column have one colour, and come from one backward pass. A dense column would
// give each of its rows another colour, so it comes from a forward derivative of its own.
struct Colouring {
  struct Sweep {
    bool is_forward;
    std::shared_ptr<const IndexMap> seeds;  // the rows of one colour, or one column
    std::shared_ptr<const IndexMap> reads;  // where the pass leaves their entries
  };

  std::vector<Sweep> sweeps;
  // For each entry of the pattern, its place among what the sweeps read, laid end to end.
  std::shared_ptr<const IndexMap> places;
};

// For a square, canonical pattern with at least one row.
Colouring colour_jacobian(const Pattern& pattern);

}  // namespace spgrad::detail
