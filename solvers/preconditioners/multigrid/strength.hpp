// How strongly the nodes of a level are coupled.
#pragma once

#include "solvers/preconditioners/multigrid/near_null_space.hpp"

namespace spgrad::detail::multigrid {

// A graph of the nodes. A link's weight is the energy that it takes to pull the near-null vectors
// apart there: in diffusion, the conductance.
struct Couplings {
  Pattern::Ptr graph;
  HostVector<float> shares;  // for each link, its weight over its node's heaviest
  // For each node. It is 0 for one that relaxation alone can solve for, as its diagonal dominates.
  HostVector<double> heaviest;
  // A node with more links than this is a hub, which must not spread through the coarse levels.
  std::int64_t max_links;

  bool is_hub(const CsrView& links, std::int64_t node) const {
    return links.offsets[node + 1] - links.offsets[node] > max_links;
  }
};

Couplings measure_couplings(const LevelMatrix& a, const Relaxation& relaxation,
                            const NearNullSpace& space, bool is_hermitian);

// Calls visitor(col, entry of a, entry of b) for the columns of either row, in order. An entry that
// isn't stored is -1.
template <class Visitor>
void merge_rows(const CsrView& a, const CsrView& b, std::int64_t row, const Visitor& visitor) {
  std::int64_t e = a.offsets[row], f = b.offsets[row];
  while (e < a.offsets[row + 1] || f < b.offsets[row + 1]) {
    const std::int32_t in_a = e < a.offsets[row + 1] ? a.columns[e] : INT32_MAX;
    const std::int32_t in_b = f < b.offsets[row + 1] ? b.columns[f] : INT32_MAX;
    visitor(std::min(in_a, in_b), in_a <= in_b ? e : -1, in_b <= in_a ? f : -1);
    e += in_a <= in_b ? 1 : 0;
    f += in_b <= in_a ? 1 : 0;
  }
}

}  // namespace spgrad::detail::multigrid
