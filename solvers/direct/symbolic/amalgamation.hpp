#pragma once

#include "solvers/direct/symbolic/elimination_tree.hpp"

namespace spgrad::detail {

// Columns in groups, each of which is to share one dense front. The groups are in postorder.
struct ColumnGroups {
  IndexVector vertices;  // group by group
  IndexVector starts;    // of each group among those, and one more for the end
  IndexVector parents;   // the number of groups, for a root
};

// Joins children to their parents where the zeros that this stores cost less than a front does.
ColumnGroups amalgamate(EliminationTree tree);

}  // namespace spgrad::detail
