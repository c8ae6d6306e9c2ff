// Note [Joint passes]. The objective is the sum of the ranks' losses, so the ranks' graphs are one
// graph, joined at the collective ops. A rank must run such an op's rule if any rank needs it, even
// if its own loss doesn't lead there. So while collective ops are pending, a pass takes them all,
// and the ranks agree on each: first whether any reaches it, then whether any wants what it leads
// to, and then whether any has a gradient for it. They run their steps newest first, which is one
// order for all, as they called those ops in one order.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "autograd/engine/pending_ops.hpp"

namespace spgrad::detail {

struct Step;

// One pass's dealings with other ranks. The Pass calls these in the order in which they stand.
class JointPass {
 public:
  // Null if the pass is this rank's alone. `inputs` is null for `backward`.
  static std::unique_ptr<JointPass> begin(const Tensor& output, const std::vector<Tensor>* inputs,
                                          GradOptions options);

  JointPass(PendingOps ops, GradOptions options);
  JointPass(const JointPass&) = delete;
  JointPass& operator=(const JointPass&) = delete;
  // Gives back the ops that are still pending.
  ~JointPass();

  // The number of the oldest op.
  std::uint64_t horizon() const { return ops_.front().node->number; }

  // An AutogradError if it is certain that the output has no graph on any rank.
  void agree_on_start(bool has_graph);
  // Calls `add` for each op that any rank reaches. `reaches` says whether this one does so far.
  void agree_on_graph(const std::function<bool(const Node&)>& reaches,
                      const std::function<void(const std::shared_ptr<Node>&)>& add);
  // Whether it is one of this pass's ops.
  bool has(const Node& node) const;
  // Sets `needed_anywhere` and `leads_to_target`.
  void agree_on_needs(Step& step);
  // Gives the step a gradient of zeros if only other ranks have one.
  void agree_on_gradient(Step& step);
  void agree_on_end();

  // In place of all the agreements that are left.
  void share(const std::exception_ptr& error) noexcept;

 private:
  PendingOps::const_iterator find(const Node& node) const;
  void retire();

  PendingOps ops_;
  std::vector<std::shared_ptr<Team>> teams_;  // those that expect another agreement
  std::vector<std::shared_ptr<Node>> spent_;  // on some rank, and so on all once the pass ends
  GradOptions options_;
};

// For an op such as `jvp`, which runs passes through a function that it called when the next node's
// number was `first`. These involve the ranks with which that function recorded collective ops.
std::vector<Node*> collective_ops_since(std::uint64_t first);
bool may_be_so_on_any_rank(std::uint64_t first, bool is_so);
void forget_dropped_ops_since(std::uint64_t first);

}  // namespace spgrad::detail
