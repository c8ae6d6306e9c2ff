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

bool has_live_input(const Node& node) {
  return std::ranges::any_of(node.inputs, [](const Node::Input& edge) {
    return edge.node != nullptr && !edge.node->spent;
  });
}

}  // namespace spgrad::detail
