#include "autograd/engine/pending_ops.hpp"

#include <algorithm>
#include <atomic>
#include <iterator>

namespace spgrad::detail {
namespace {

using PendingLock = GlobalLock<PendingOp>;

constinit std::atomic<bool> some_are_pending = false;

// Never destroyed, as a program may end MPI from a static's destructor.
PendingOps& pending_ops() {
  static auto* ops = new PendingOps;
  return *ops;
}

}  // namespace

bool has_pending_ops() { return some_are_pending.load(std::memory_order_acquire); }

bool any_pending_op(const PendingTest& test) {
  const PendingLock lock;
  return std::ranges::any_of(pending_ops(), test);
}

void for_each_pending_op(const std::function<void(const PendingOp&)>& visit) {
  const PendingLock lock;
  std::ranges::for_each(pending_ops(), visit);
}

std::size_t count_pending_ops(const Team& team) {
  const PendingLock lock;
  return std::ranges::count_if(pending_ops(),
                               [&](const PendingOp& op) { return op.team.get() == &team; });
}

PendingOps take_pending_ops(const PendingTest& test) {
  const PendingLock lock;
  PendingOps& all = pending_ops();
  const auto first = std::stable_partition(all.begin(), all.end(), std::not_fn(test));
  PendingOps taken(std::make_move_iterator(first), std::make_move_iterator(all.end()));
  all.erase(first, all.end());
  some_are_pending = !all.empty();
  return taken;
}

void put_pending_ops(PendingOps ops) {
  std::erase_if(ops, [](const PendingOp& op) { return op.node == nullptr; });
  if (ops.empty()) return;
  const auto is_older = [](const PendingOp& a, const PendingOp& b) {
    return a.node->number < b.node->number;
  };
  const PendingLock lock;
  PendingOps& all = pending_ops();
  const bool follow = all.empty() || is_older(all.back(), ops.front());
  const auto first = all.insert(all.end(), std::make_move_iterator(ops.begin()),
                                std::make_move_iterator(ops.end()));
  if (!follow) std::inplace_merge(all.begin(), first, all.end(), is_older);
  some_are_pending = true;
}

bool is_live(const Node& node) {
  // Each collective op asks, so in a long chain the search must end early.
  constexpr std::size_t most_nodes = 64;
  std::vector<const Node*> found{&node};
  for (std::size_t done = 0; done < found.size(); ++done) {
    const Node& next = *found[done];
    if (next.spent) continue;
    // A pass may end at a stand-in, and another rank's may go on from a collective op.
    if (next.is_leaf || next.is_stand_in || next.is_collective) return true;
    for (const Node::Input& edge : next.inputs) {
      if (edge.node == nullptr || std::ranges::count(found, edge.node.get()) > 0) continue;
      if (found.size() == most_nodes) return true;
      found.push_back(edge.node.get());
    }
  }
  return false;
}

bool has_live_input(const Node& node) {
  return std::ranges::any_of(node.inputs, [](const Node::Input& edge) {
    return edge.node != nullptr && is_live(*edge.node);
  });
}

}  // namespace spgrad::detail
