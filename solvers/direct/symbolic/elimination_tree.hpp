#pragma once

#include "solvers/direct/symbolic/graph.hpp"

namespace spgrad::detail {

// The shape of a Cholesky factor, found without forming it. Columns are numbered in postorder.
struct EliminationTree {
  // It may change the order, in ways that don't change the fill.
  EliminationTree(const Graph& graph, const IndexVector& order);

  std::int32_t size() const { return static_cast<std::int32_t>(parents.size()); }

  IndexVector vertices;  // of each column
  IndexVector parents;   // size() for a root
  IndexVector counts;    // of each column's entries, with the diagonal
  double entries = 0, flops = 0;
};

// In minimum degree order; or by nested dissection, where that saves more work than it takes.
EliminationTree best_elimination_tree(const Graph& graph);

// Each node's number in a postorder of a forest in which parents come after their children, and
// roots have the parent `parents.size()`. The child with the most nodes under it goes first.
IndexVector postorder(const IndexVector& parents);

IndexVector inverse_permutation(const IndexVector& permutation);

}  // namespace spgrad::detail
