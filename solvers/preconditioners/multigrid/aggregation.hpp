// Groups the nodes of a level into aggregates, each of which becomes a node of the next.
#pragma once

#include "solvers/preconditioners/multigrid/strength.hpp"

namespace spgrad::detail::multigrid {

struct Aggregates {
  static constexpr std::int32_t none = -1;

  HostVector<std::int32_t> of_node;  // `none` for a node that is left to relaxation
  std::int32_t count = 0;
};

// A link is strong if it has this share of the heaviest link's weight, at both of its ends.
Aggregates aggregate(const Couplings& couplings, double min_share);

}  // namespace spgrad::detail::multigrid
