// One backward pass. It runs on the calling thread and keeps its state to itself, so a rule may
// start another.
#pragma once

#include <deque>
#include <unordered_map>

#include "autograd/engine/gradient_sum.hpp"
#include "autograd/engine/node.hpp"
#include "src/tensor/thread_mode.hpp"

namespace spgrad::detail {

class Pass;

// One node's part in one pass.
struct Step {
  std::shared_ptr<Node> node;
  std::vector<Step*> inputs{};  // null where the input needs no gradient
  GradientSum sum{};
  std::optional<Tensor> gradient{};  // of a target, once the sum is complete
  bool is_target = false;            // the caller wants its gradient
  bool leads_to_target = false;      // so its rule has to run

  // What the rule reads and writes while it runs.
  const Pass* pass = nullptr;
  std::optional<Tensor> incoming{};
  std::vector<std::optional<Tensor>> results{};
  std::vector<std::optional<Tensor>> stand_ins{};  // see Note [Stand-ins]

  bool wanted() const { return is_target || leads_to_target; }
  void run_rule();
};

class Pass {
 public:
  // Looks no further than the nodes whose number is below `horizon`.
  Pass(const Tensor& output, GradOptions options, std::uint64_t horizon = 0);
  // Goes through the graph of `output` in place of the rule of `outer`. That graph must end at the
  // inputs of `outer`, whose gradients go straight to their steps in the outer pass.
  Pass(const Tensor& output, const Step& outer);

  // The op that the user called.
  const char* name() const { return name_; }
  bool is_recorded() const { return is_recorded_; }

  // Every step, each after those of its inputs.
  const std::vector<Step*>& steps() const { return order_; }
  Step* find(const Node* node) const;

  // Makes it an error for a user's rule to give a gradient that isn't recorded as a function of the
  // gradient that it got.
  void require_differentiable_rules() { checks_rules_ = true; }

  // Leaves the gradient of each target in its step.
  void run(const Tensor& grad_output);
  // Runs it for these targets, and returns their gradients as `grad` does.
  std::vector<Tensor> gradients_of(const std::vector<Tensor>& inputs, const Tensor& grad_output);

 private:
  void sort_from(const std::shared_ptr<Node>& root, std::uint64_t horizon);
  void propagate(Step& step);

  const char* name_;
  ForcedMode mode_;
  bool is_recorded_;
  bool retains_;
  bool checks_rules_ = false;
  Verified verified_;
  std::deque<Step> storage_;
  std::unordered_map<const Node*, Step*> step_of_;
  std::vector<Step*> order_;
};

// The horizon of a pass that wants the gradients of only these.
std::uint64_t horizon_of(const std::vector<Tensor>& inputs);

// The gradient as a contiguous tensor that nothing else refers to. It copies only if it must.
Tensor exclusive(std::optional<Tensor>& slot);

// An AutogradError unless a pass can start from this tensor.
void check_recorded(const Tensor& output);

}  // namespace spgrad::detail
