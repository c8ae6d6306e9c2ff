// All that a multifrontal factorisation derives from the pattern alone. Cholesky, LDL and LU share
// it, as it is that of A + Aᵀ.
#pragma once

#include "solvers/direct/symbolic/graph.hpp"
#include "src/core/function_ref.hpp"

namespace spgrad::detail {

// Consecutive variables that are eliminated in one dense front. The front's rows are those, and
// then its border: the later variables that they are coupled to.
struct Supernode {
  std::int32_t first, pivots, border;
  std::int32_t parent;         // −1 for a root
  std::int32_t subtree_begin;  // its first descendant, or itself
  std::int32_t depth;
  std::int64_t border_offset;
  std::int64_t panel_offset;  // in one side of a factor in which no pivot is delayed
  double cycles, subtree_cycles;

  std::int32_t rows() const { return pivots + border; }
};

// Where a pair of the matrix's entries goes, in a column of a front. An absent one is −1.
struct Slot {
  std::int32_t row;
  std::int32_t lower, upper;  // the entry there, and its mirror image
};

// See Note [Plans]. A variable is a row and a column, numbered in the order of elimination.
struct Analysis final : Plan {
  // With the rows reordered as in Graph. `check_size` hears of the factor's entries before anything
  // of that size is made.
  Analysis(const CsrView& a, std::span<const std::int32_t> row_sources,
           FunctionRef<void(double)> check_size);

  std::int64_t size() const { return std::ssize(sources[0]); }
  std::span<const std::int32_t> border_of(const Supernode& node) const {
    return std::span(borders).subspan(node.border_offset, node.border);
  }
  // The rows of the parent's front that the border is, in ascending order.
  std::span<const std::int32_t> rows_in_parent(const Supernode& node) const {
    return std::span(parent_rows).subspan(node.border_offset, node.border);
  }
  std::span<const Slot> slots_of(std::int64_t variable) const {
    return {slots.data() + slot_starts[variable], slots.data() + slot_starts[variable + 1]};
  }

  // From the last child to the first.
  template <class Body>
  void for_each_child(std::int32_t node, const Body& body) const {
    const std::int32_t begin = supernodes[node].subtree_begin;
    for (std::int32_t c = node - 1; c >= begin; c = supernodes[c].subtree_begin - 1) body(c);
  }

  std::array<IndexVector, 2> sources;  // each variable's row, and column, in the matrix
  HostVector<Supernode> supernodes;    // in postorder
  std::int64_t panel_elements = 0;
  double cycles = 0;  // a rough cost of a real Cholesky factorisation

  IndexVector borders, parent_rows;
  IndexVector slot_starts;
  HostVector<Slot> slots;

 private:
  void lay_out_fronts(const Graph& graph);
  void estimate_costs();
};

}  // namespace spgrad::detail
