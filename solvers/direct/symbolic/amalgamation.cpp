#include "solvers/direct/symbolic/amalgamation.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "src/backend/trapezoid.hpp"

namespace spgrad::detail {
namespace {

// Thousands of tiny siblings, as under a dense row or on a diagonal, would each take a front, and
// all their contributions would wait at once. In a chain they can merge. A node may always be moved
// under a later sibling, which then inherits its rows.
void chain_small_siblings(EliminationTree& tree) {
  constexpr std::int32_t crowd = 32;
  constexpr std::int32_t largest_subtree = 8;
  constexpr std::int32_t longest_chain = 256;  // so that threads can share the chains
  const std::int32_t n = tree.size();
  IndexVector children(n + 1, 0);
  IndexVector sizes(n + 1, 1);
  for (std::int32_t col = 0; col < n; ++col) {
    ++children[tree.parents[col]];
    sizes[tree.parents[col]] += sizes[col];
  }
  IndexVector last(n + 1, -1);
  IndexVector chained(n + 1, 0);
  for (std::int32_t col = 0; col < n; ++col) {
    const std::int32_t parent = tree.parents[col];
    if (children[parent] < crowd || sizes[col] > largest_subtree) continue;
    const std::int32_t most_rows = parent == n ? 1 : tree.counts[parent] + 1;
    if (2 * tree.counts[col] < most_rows) continue;
    tree.counts[col] = most_rows;
    if (chained[parent]++ % longest_chain != 0) tree.parents[last[parent]] = col;
    last[parent] = col;
  }
}

struct Group {
  std::int64_t pivots, border;
  std::int64_t entries;  // of the factor, without the zeros

  std::int64_t stored() const { return trapezoid_size(whole_strips(pivots + border), pivots); }
};

// Merges the child into the parent, if the zeros in the child's columns then cost less than its own
// front would. Costs are in nanoseconds, for a factorisation and the few solves that go with it.
bool try_merge(Group& parent, const Group& child) {
  constexpr double per_front = 400;
  constexpr double per_border_row = 3;
  constexpr double per_contribution = 0.4;
  constexpr double per_element = 2.5;
  constexpr double per_flop = 0.015;
  const Group merged{parent.pivots + child.pivots, parent.border, parent.entries + child.entries};
  const auto zeros = static_cast<double>(merged.stored() - parent.stored() - child.entries);
  const auto height = static_cast<double>(merged.pivots + merged.border);
  const auto border = static_cast<double>(child.border);
  const double saved = per_front + border * (per_border_row + per_contribution * border / 2);
  const bool adds_rows = parent.pivots + parent.border > child.border;
  if (adds_rows && zeros * (per_element + 2 * height * per_flop) > saved) return false;
  parent = merged;
  return true;
}

// For each column, the last of its group.
IndexVector find_tops(const EliminationTree& tree) {
  const std::int32_t n = tree.size();
  IndexVector first_child(n + 1, -1);
  IndexVector next_sibling(n);
  IndexVector tops(n);
  HostVector<Group> groups(n);
  IndexVector children;
  for (std::int32_t col = 0; col < n; ++col) {
    tops[col] = col;
    groups[col] = {1, tree.counts[col] - 1, tree.counts[col]};
    next_sibling[col] = std::exchange(first_child[tree.parents[col]], col);
    children.clear();
    for (std::int32_t c = first_child[col]; c >= 0; c = next_sibling[c]) children.push_back(c);
    // The longest borders first, as they bring the fewest zeros.
    std::ranges::sort(children, {}, [&](std::int32_t c) { return std::pair(-tree.counts[c], c); });
    for (const std::int32_t child : children) {
      if (try_merge(groups[col], groups[child])) tops[child] = col;
    }
  }
  for (std::int32_t col = n - 1; col >= 0; --col) tops[col] = tops[tops[col]];
  return tops;
}

}  // namespace

ColumnGroups amalgamate(EliminationTree tree) {
  chain_small_siblings(tree);
  const IndexVector tops = find_tops(tree);
  const std::int32_t n = tree.size();
  IndexVector group_at_top(n + 1);
  std::int32_t count = 0;
  for (std::int32_t col = 0; col < n; ++col) {
    if (tops[col] == col) group_at_top[col] = count++;
  }
  IndexVector parents;
  parents.reserve(count);
  for (std::int32_t col = 0; col < n; ++col) {
    const std::int32_t parent = tree.parents[col];
    if (tops[col] == col) parents.push_back(parent == n ? count : group_at_top[tops[parent]]);
  }

  const IndexVector numbers = postorder(parents);
  const auto group_of = [&](std::int32_t col) { return numbers[group_at_top[tops[col]]]; };
  ColumnGroups groups{IndexVector(n), IndexVector(count + 1, 0), IndexVector(count)};
  for (std::int32_t g = 0; g < count; ++g) {
    groups.parents[numbers[g]] = parents[g] == count ? count : numbers[parents[g]];
  }
  for (std::int32_t col = 0; col < n; ++col) ++groups.starts[group_of(col) + 1];
  std::partial_sum(groups.starts.begin(), groups.starts.end(), groups.starts.begin());
  IndexVector next = groups.starts;
  for (std::int32_t col = 0; col < n; ++col) {
    groups.vertices[next[group_of(col)]++] = tree.vertices[col];
  }
  return groups;
}

}  // namespace spgrad::detail
