#pragma once

#include <span>

#include "src/core/host_memory.hpp"
#include "src/core/view.hpp"

namespace spgrad::detail {

using IndexVector = HostVector<std::int32_t>;

// The pattern of B + Bᵀ without its diagonal, where B is a square matrix with its rows reordered.
struct Graph {
  Graph() = default;
  // Row i of B is row `row_sources[i]` of `a`; or row i, if there are no sources.
  Graph(const CsrView& a, std::span<const std::int32_t> row_sources);

  std::int32_t size() const { return static_cast<std::int32_t>(starts.size()) - 1; }
  std::span<const std::int32_t> neighbours_of(std::int32_t vertex) const {
    return {neighbours.data() + starts[vertex], neighbours.data() + starts[vertex + 1]};
  }

  IndexVector starts, neighbours;
  // The entries of `a` that are B(i, j) and B(j, i) for each neighbour j of i, and B(i, i) for each
  // i. Where none is stored, −1.
  IndexVector in_row, in_column, diagonal;
};

// The share of the entries off the diagonal whose mirror images are stored too.
double structural_symmetry(const CsrView& a);

}  // namespace spgrad::detail
