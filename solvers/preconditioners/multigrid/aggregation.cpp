// After Vaněk, Mandel and Brezina, "Algebraic multigrid by smoothed aggregation for second and
// fourth order elliptic problems", 1996. A link must be strong from both ends, so no aggregate
// joins two stiff regions through a soft node between them.
#include "solvers/preconditioners/multigrid/aggregation.hpp"

#include <algorithm>

namespace spgrad::detail::multigrid {
namespace {

class Aggregator {
 public:
  Aggregator(const Couplings& couplings, double min_share)
      : couplings_(couplings),
        links_(couplings.graph->view()),
        min_share_(min_share),
        of_node_(links_.rows, none) {}

  Aggregates run() && {
    for (std::int64_t node = 0; node < links_.rows; ++node) {
      if (is_free(node) && couplings_.is_hub(links_, node)) of_node_[node] = count_++;
    }
    for (std::int64_t node = 0; node < links_.rows; ++node) {
      if (is_free(node)) try_as_root(node);
    }
    join_neighbours();
    for (std::int64_t node = 0; node < links_.rows; ++node) {
      if (is_free(node)) follow_heaviest_links(node);
    }
    return {std::move(of_node_), count_};
  }

 private:
  static constexpr std::int32_t none = Aggregates::none;

  bool is_free(std::int64_t node) const {
    return of_node_[node] == none && couplings_.heaviest[node] > 0;
  }

  bool is_strong(std::int64_t node, std::int64_t link) const {
    const double share = couplings_.shares[link];
    const double other = couplings_.heaviest[links_.columns[link]];
    // Where coefficients are rough, a branch on each of these would be mispredicted.
    return std::min({share - min_share_, other,
                     share * couplings_.heaviest[node] - min_share_ * other}) > 0;
  }

  // Starts an aggregate of the node and its strong neighbours, if none of those is taken.
  void try_as_root(std::int64_t node) {
    const std::int64_t first = links_.offsets[node], end = links_.offsets[node + 1];
    bool has_members = false;
    for (std::int64_t e = first; e < end; ++e) {
      const std::int32_t other = links_.columns[e];
      const int is_linked = is_strong(node, e) ? 1 : 0, is_taken = of_node_[other] != none ? 1 : 0;
      if (is_linked + is_taken == 2 && !couplings_.is_hub(links_, other)) return;
      has_members |= is_linked > is_taken;
    }
    if (!has_members) return;
    for (std::int64_t e = first; e < end; ++e) {
      std::int32_t& other = of_node_[links_.columns[e]];
      other = is_strong(node, e) && other == none ? count_ : other;
    }
    of_node_[node] = count_++;
  }

  // Of the neighbours that qualify, the one with the heaviest link, if that is strong for `node`.
  template <class Qualifies>
  std::int32_t best_neighbour(std::int64_t node, const Qualifies& qualifies) const {
    double best_share = min_share_;
    std::int32_t best = none;
    for (std::int64_t e = links_.offsets[node]; e < links_.offsets[node + 1]; ++e) {
      if (couplings_.shares[e] > best_share && qualifies(links_.columns[e])) {
        best_share = couplings_.shares[e];
        best = links_.columns[e];
      }
    }
    return best;
  }

  // A node joins only a root's own members, so that no aggregate grows into a chain.
  void join_neighbours() {
    const HostVector<std::int32_t> rooted = of_node_;
    for_each_row(links_, [&](std::int64_t node) {
      if (!is_free(node)) return;
      const std::int32_t best =
          best_neighbour(node, [&](std::int32_t other) { return rooted[other] != none; });
      if (best != none) of_node_[node] = rooted[best];
    });
  }

  // What is left hangs on stiffer nodes, which may do so in turn. They all join the aggregate that
  // this leads to, or start one.
  void follow_heaviest_links(std::int64_t first) {
    const std::int32_t fresh = count_;
    members_.clear();
    auto node = static_cast<std::int32_t>(first);
    while (node != none && of_node_[node] == none) {
      of_node_[node] = fresh;
      members_.push_back(node);
      node =
          best_neighbour(node, [&](std::int32_t other) { return couplings_.heaviest[other] > 0; });
    }
    const std::int32_t found = node == none ? fresh : of_node_[node];
    if (found == fresh) ++count_;
    for (const std::int32_t member : members_) of_node_[member] = found;
  }

  const Couplings& couplings_;
  CsrView links_;
  double min_share_;
  HostVector<std::int32_t> of_node_, members_;
  std::int32_t count_ = 0;
};

}  // namespace

Aggregates aggregate(const Couplings& couplings, double min_share) {
  return Aggregator(couplings, min_share).run();
}

}  // namespace spgrad::detail::multigrid
