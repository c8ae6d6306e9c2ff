#pragma once

#include <optional>

#include "solvers/direct/symbolic/graph.hpp"

namespace spgrad::detail {

// A mesh's nodes: runs of consecutive vertices that have the same neighbours, such as the
// components of a displacement. Their graph is many times quicker to order.
struct Supervariables {
  // None unless they are at most half as many as the vertices.
  static std::optional<Supervariables> of(const Graph& vertices);

  // From an order of the runs to one of their vertices.
  IndexVector expand(const IndexVector& order) const;

  IndexVector starts;  // of each run, and one more for the end
  Graph graph;         // without entries
};

}  // namespace spgrad::detail
