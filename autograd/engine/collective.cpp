#include "autograd/engine/collective.hpp"

#include <algorithm>

#include "autograd/engine/one_process.hpp"
#include "autograd/engine/pass.hpp"
#include "autograd/engine/pending_ops.hpp"
#include "autograd/engine/read_log.hpp"
#include "src/tensor/checks.hpp"

namespace spgrad::detail {
namespace {

// A rank's votes have a bit for each input that requires grad, and then these.
constexpr unsigned any_input = 0xFF;
constexpr unsigned is_not_recording = 1U << 8;
constexpr unsigned has_graph_left = 1U << 9;

PendingTest belongs_to(const Team& team) {
  return [&team](const PendingOp& op) { return op.team.get() == &team; };
}

}  // namespace

void run_collective(const char* name, Team& team, const std::function<void()>& body) {
  const OpScope scope(name);
  try {
    body();
  } catch (...) {
    team.post_error(std::current_exception());
    team.await_error();
    throw;
  }
}

const char* current_op() { return OpScope::name(); }

CollectiveRecorder::CollectiveRecorder(std::shared_ptr<Team> team, std::vector<Tensor> inputs)
    : team_(std::move(team)), inputs_(std::move(inputs)) {
  if (ReadLog::is_open()) {
    fail<AutogradError>(
        "a collective op can't run inside checkpoint, which a rank may not run again; checkpoint "
        "the local parts between such ops");
  }
  if (OneProcess::op() != nullptr && team_->size() > 1) {
    fail<AutogradError>(
        "a collective op can't run in the function of {}, which each rank calls on its own; "
        "call it before or after",
        OneProcess::op());
  }
  if (thread_mode != Mode::grad) {
    votes_ = is_not_recording;
    return;
  }
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (!inputs_[i].requires_grad()) continue;
    check_unedited(inputs_[i]);
    votes_ |= 1U << i;
    if (is_live(*impl_of(inputs_[i]).node)) votes_ |= has_graph_left;
  }
}

void CollectiveRecorder::accept(unsigned agreed) {
  agreed_ = agreed;
  if ((agreed & any_input) == 0) return;
  if ((agreed & is_not_recording) != 0) {
    fail<AutogradError>(
        "one rank needs a gradient, but another is under NoGrad or InferenceMode; put all ranks in "
        "the same mode");
  }
  node_ = Node::make();
  const Node* rule = RunningRule::node();
  node_->name = rule != nullptr && !rule->has_user_rule ? rule->name : OpScope::name();
  node_->is_collective = true;
  for (const Tensor& input : inputs_) node_->add_input(input);
}

void CollectiveRecorder::save_input(std::size_t input) {
  if (active() && !node_->inputs[input].saved) {
    node_->inputs[input].saved = Saved::of(inputs_[input]);
  }
}

Tensor CollectiveRecorder::finish(const Tensor& output, std::function<void(Backward&)> rule) {
  if (!active()) {
    team_->agree("its end", 0);
    return output;
  }
  if (saves_output_) node_->output = Saved::of(output);
  node_->rule = std::move(rule);

  // Sweeping each time that the list has doubled costs two agreements an op at most.
  const std::size_t count = count_pending_ops(*team_);
  const bool is_due = count > 0 && count >= team_->next_sweep;
  const bool holds_all = is_due && !any_pending_op([&](const PendingOp& op) {
                           return op.team == team_ && !op.is_held();
                         });
  const bool one_holds_all = team_->agree("its end", holds_all ? 1 : 0) != 0;
  if (is_due && !one_holds_all) forget_dropped_ops(*team_);
  if (is_due || count == 0) team_->next_sweep = 2 * count_pending_ops(*team_);

  // Such as the sum of the losses, taken after backward. Pending, it would tie later passes.
  if ((agreed_ & has_graph_left) == 0) {
    node_->spend();
  } else {
    put_pending_ops({{node_, team_, output.shape(), options_of(output)}});
  }
  Node::attach(std::move(node_), output);
  return output;
}

bool needed_anywhere(const Backward& pass, std::size_t input) {
  return (Access::step(pass).needed_anywhere >> input & 1U) != 0;
}

void forget_dropped_ops(Team& team) {
  PendingOps ops = take_pending_ops(belongs_to(team));
  try {
    // Newest first, as an op holds those that it was computed from.
    std::for_each(ops.rbegin(), ops.rend(), [&](PendingOp& op) {
      if (team.agree("forgetting graphs", op.is_held() ? 1 : 0) == 0) op.node.reset();
    });
  } catch (...) {
    put_pending_ops(std::move(ops));
    throw;
  }
  put_pending_ops(std::move(ops));
}

void forget_all_ops(const Team& team) {
  for (const PendingOp& op : take_pending_ops(belongs_to(team))) op.node->spend();
}

}  // namespace spgrad::detail
