// One backward pass. It runs on the calling thread and keeps its state to itself, so a rule may
// start another.
#pragma once

#include <deque>
#include <unordered_map>

#include "autograd/engine/gradient_sum.hpp"
#include "autograd/engine/joint_pass.hpp"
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
  unsigned needed_anywhere = 0;      // of a collective op: a bit for each input that a rank wants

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
  // For the gradients of `inputs`, or of every leaf if that is null. They must outlive it.
  Pass(const Tensor& output, GradOptions options, const std::vector<Tensor>* inputs);
  // Goes through the graph of `output` in place of the rule of `outer`. That graph must end at the
  // inputs of `outer`, whose gradients go straight to their steps in the outer pass.
  Pass(const Tensor& output, const Step& outer);

  // The op that the user called.
  const char* name() const { return name_; }
  bool is_recorded() const { return is_recorded_; }

  // Every step, each after those of its inputs. A joint pass may add more as it runs.
  const std::vector<Step*>& steps() const { return order_; }
  Step* find(const Node* node) const;

  // Makes it an error for a user's rule to give a gradient that isn't recorded as a function of the
  // gradient that it got.
  void require_differentiable_rules() { checks_rules_ = true; }

  // Leaves the gradient of each target in its step. Without `grad_output`, the output is a loss.
  void run(const std::optional<Tensor>& grad_output);
  // Runs it, and returns the gradients of the inputs as `grad` does.
  std::vector<Tensor> gradients(const std::optional<Tensor>& grad_output);

 private:
  void sort_from(const std::shared_ptr<Node>& root);
  void run_jointly(const std::optional<Tensor>& grad_output);
  void mark_targets();
  void check_steps();
  void decide_on_collective(Step& step);
  void run_steps(const std::optional<Tensor>& seed);
  void propagate(Step& step);

  Tensor output_;
  const std::vector<Tensor>* inputs_ = nullptr;
  bool is_spliced_ = false;    // into an outer pass, whose targets it has
  std::uint64_t horizon_ = 0;  // it looks no further than the nodes whose number is below this
  std::unique_ptr<JointPass> joint_;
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

// The gradient as a contiguous tensor that nothing else refers to. It copies only if it must.
Tensor exclusive(std::optional<Tensor>& slot);

}  // namespace spgrad::detail
