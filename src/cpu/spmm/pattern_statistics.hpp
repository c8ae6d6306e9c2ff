#pragma once

#include "src/core/view.hpp"

namespace spgrad::detail::cpu {

// What a strategy needs to know of a pattern. It is judged on a small sample, so that a pattern
// that is used once pays next to nothing.
struct PatternStatistics {
  // Whether most entries use a column at or next to one of the row above, as in a mesh. Their rows
  // of a dense operand are then in the cache, or on their way.
  bool is_local = false;

  // Of tiles of consecutive rows; see Note [Row tiles].
  double loads_per_entry = 1;
  double loads_saved_per_tile = 0;
  // The share of entries whose row is one of three with the same columns, as in a mesh's node.
  double node_share = 0;
};

PatternStatistics sample_statistics(const CsrView& pattern);

}  // namespace spgrad::detail::cpu
