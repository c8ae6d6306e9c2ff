// Orders of elimination that keep the fill low. Each lists the vertices from first to last, and is
// the same on every call.
#pragma once

#include <optional>

#include "solvers/direct/symbolic/graph.hpp"

namespace spgrad::detail {

// Eigen's approximate minimum degree. It leaves dense rows until last.
IndexVector minimum_degree_order(const Graph& graph);

enum class Separators {
  level_sets,  // of a breadth-first search: quick, and the best there are on a simple stencil
  multilevel   // or those, where they are smaller; four times as slow, and good on any mesh
};

// Scotch's nested dissection, if that succeeds. A vertex stands for `weight` unknowns.
std::optional<IndexVector> dissection_order(const Graph& graph, Separators separators,
                                            double weight = 1);

}  // namespace spgrad::detail
