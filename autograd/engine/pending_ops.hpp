// The collective ops that a backward pass may still go through on some rank. A rank keeps their
// nodes even if it has dropped their results. Ops come and go only by agreement, so each team's are
// the same, in the same order, on all of its ranks.
#pragma once

#include <functional>
#include <thread>
#include <vector>

#include "autograd/engine/collective.hpp"
#include "autograd/engine/node.hpp"

namespace spgrad::detail {

struct PendingOp {
  std::shared_ptr<Node> node;  // null once it is retired
  std::shared_ptr<Team> team;
  Shape shape;  // of the output
  Options options;
  std::thread::id thread = std::this_thread::get_id();

  // Whether a tensor or another node of this rank leads here.
  bool is_held() const { return node.use_count() > 1; }
  bool is_this_threads() const { return thread == std::this_thread::get_id(); }
};

// They are in the order of their nodes.
using PendingOps = std::vector<PendingOp>;
using PendingTest = std::function<bool(const PendingOp&)>;

// Without a lock, for the passes of a program that has none.
bool has_pending_ops();
bool any_pending_op(const PendingTest& test);
void for_each_pending_op(const std::function<void(const PendingOp&)>& visit);
std::size_t count_pending_ops(const Team& team);

// Whoever takes some must put back those that it doesn't retire.
PendingOps take_pending_ops(const PendingTest& test);
void put_pending_ops(PendingOps ops);

// False only if every way from here to a leaf is spent, as from `loss / n` after backward.
bool is_live(const Node& node);
bool has_live_input(const Node& node);

}  // namespace spgrad::detail
