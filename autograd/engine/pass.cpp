#include "autograd/engine/pass.hpp"

#include <algorithm>
#include <spgrad/factories.hpp>

#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail {
namespace {

bool is_computed_from(const Tensor& result, const Node& source) {
  if (!result.requires_grad()) return false;
  const Node& last = *impl_of(result).node;
  const auto is_source = [&](const Node::Input& edge) { return edge.node.get() == &source; };
  return &last == &source ||
         std::ranges::any_of(Subgraph(result, source.number + 1).sources, is_source);
}

void check_differentiable_rule(const Step& step) {
  const Tensor& incoming = step.incoming.value();
  if (!incoming.requires_grad()) return;  // a constant zero
  for (std::size_t i = 0; i < step.results.size(); ++i) {
    const std::optional<Tensor>& result = step.results[i];
    if (!result || is_computed_from(*result, *impl_of(incoming).node)) continue;
    fail<AutogradError>(
        "the rule of {} is not differentiable; compute the gradient of input {} from pass.grad() "
        "with recorded ops, or leave it unset if it is zero",
        step.node->name, i);
  }
}

// The result of a checkpoint doesn't lead to what was made inside it, so that would get zeros.
void check_not_replaced(const Node& input, std::size_t index, const std::vector<Step*>& steps) {
  const auto replaces_it = [&](const Step* step) {
    return step->node->first_replaced <= input.number && input.number < step->node->number;
  };
  if (input.is_replaced && std::ranges::any_of(steps, replaces_it)) {
    fail<AutogradError>(
        "input {} was computed inside a checkpoint, which keeps no graph; compute it outside",
        index);
  }
}

void check_recorded(const Tensor& output) {
  if (!output.requires_grad()) {
    fail<AutogradError>(
        "the tensor has no graph; call requires_grad_() on an input, and compute it outside "
        "NoGrad and InferenceMode");
  }
  check_unedited(output);
}

// The gradient that a pass starts from.
Tensor checked_seed(const Tensor& output, const std::optional<Tensor>& grad_output) {
  if (grad_output) {
    check_alike(output, *grad_output);
    if (grad_output->shape() == output.shape()) return *grad_output;
    fail<ShapeError>("grad_output has shape {}; give it the output's, {}", grad_output->shape(),
                     output.shape());
  }
  if (output.numel() != 1 || is_complex(output.dtype())) {
    fail<AutogradError>(
        "the output ({} {}) is not one real number; reduce it to one, or pass grad_output",
        output.dtype(), output.shape());
  }
  const ForcedMode mode(Mode::no_grad);
  return ones(output.shape(), options_of(output));
}

// No node that is older than their first user leads to the inputs.
std::uint64_t horizon_of(const std::vector<Tensor>& inputs) {
  std::uint64_t horizon = UINT64_MAX;
  for (const Tensor& input : inputs) {
    if (!input.requires_grad()) continue;
    horizon = std::min<std::uint64_t>(horizon, impl_of(input).node->first_user);
  }
  return horizon;
}

}  // namespace

void Step::run_rule() {
  const RunningRule running(*node);
  Backward context(*this);
  node->rule(context);
}

Pass::Pass(const Tensor& output, GradOptions options, const std::vector<Tensor>* inputs)
    : output_(output),
      inputs_(inputs),
      horizon_(inputs != nullptr ? horizon_of(*inputs) : 0),
      joint_(JointPass::begin(output, inputs, options)),
      name_(OpScope::name()),
      mode_(options.create_graph ? Mode::grad : Mode::no_grad),
      is_recorded_(options.create_graph),
      retains_(options.retain_graph || options.create_graph) {
  if (joint_) {
    horizon_ = std::min(horizon_, joint_->horizon());
  } else {
    check_recorded(output);
  }
  if (output.requires_grad()) sort_from(impl_of(output).node);
}

Pass::Pass(const Tensor& output, const Step& outer)
    : output_(output),
      is_spliced_(true),
      name_(outer.pass->name_),
      mode_(outer.pass->is_recorded_ ? Mode::grad : Mode::no_grad),
      is_recorded_(outer.pass->is_recorded_),
      retains_(is_recorded_),
      checks_rules_(outer.pass->checks_rules_) {
  check_recorded(output);
  for (Step* input : outer.inputs) {
    if (input != nullptr) step_of_.emplace(input->node.get(), input);
  }
  sort_from(impl_of(output).node);
}

Step* Pass::find(const Node* node) const {
  const auto found = step_of_.find(node);
  return found == step_of_.end() ? nullptr : found->second;
}

void Pass::run(const std::optional<Tensor>& grad_output) {
  if (!joint_) return run_steps(checked_seed(output_, grad_output));
  try {
    run_jointly(grad_output);
  } catch (...) {
    joint_->share(std::current_exception());
    throw;
  }
}

std::vector<Tensor> Pass::gradients(const std::optional<Tensor>& grad_output) {
  run(grad_output);
  std::vector<Tensor> gradients;
  gradients.reserve(inputs_->size());
  for (const Tensor& input : *inputs_) {
    Step* step = find(impl_of(input).node.get());
    if (step == nullptr || !step->gradient) {
      gradients.push_back(raw::filled(input.shape(), options_of(input)));
    } else {
      gradients.push_back(exclusive(step->gradient));
      step->gradient = gradients.back();  // for an input that is listed twice
    }
  }
  return gradients;
}

// A rank whose loss is a constant still serves the others.
void Pass::run_jointly(const std::optional<Tensor>& grad_output) {
  const bool has_graph = output_.requires_grad();
  if (has_graph) check_unedited(output_);
  const Tensor seed = checked_seed(output_, grad_output);
  joint_->agree_on_start(has_graph);
  joint_->agree_on_graph([&](const Node& node) { return find(&node) != nullptr; },
                         [&](const std::shared_ptr<Node>& node) { sort_from(node); });
  std::ranges::sort(order_, {}, [](const Step* step) { return step->node->number; });
  run_steps(has_graph ? std::optional(seed) : std::nullopt);
  joint_->agree_on_end();
}

void Pass::mark_targets() {
  if (inputs_ == nullptr) {
    for (Step* step : order_) step->is_target = step->node->is_leaf;
    return;
  }
  for (std::size_t i = 0; i < inputs_->size(); ++i) {
    const Tensor& input = (*inputs_)[i];
    if (!input.requires_grad()) {
      fail<AutogradError>("input {} doesn't require grad; call requires_grad_() before using it",
                          i);
    }
    const Node& node = *impl_of(input).node;
    check_not_replaced(node, i, order_);
    if (Step* step = find(&node)) step->is_target = true;
  }
}

// Finds the rules that have to run, and checks them all before any does.
void Pass::check_steps() {
  for (Step* step : order_) {
    for (const Step* input : step->inputs) {
      if (input != nullptr && input->wanted()) step->leads_to_target = true;
    }
    if (step->node->is_collective) decide_on_collective(*step);
    if (step->leads_to_target) step->node->check_usable(verified_);
  }
}

void Pass::decide_on_collective(Step& step) {
  const Node& node = *step.node;
  if (joint_ && joint_->has(node)) return joint_->agree_on_needs(step);
  // It was recorded for some rank's sake, so `backward` has to go through it on all of them.
  if (inputs_ == nullptr) step.leads_to_target = true;
  if (step.leads_to_target && !node.spent) {
    fail<AutogradError>(
        "the pass has to go through {}, which needs the other ranks; run it on all of them and "
        "outside LocalBackward, or detach that result",
        node.name);
  }
}

void Pass::run_steps(const std::optional<Tensor>& seed) {
  if (!is_spliced_) mark_targets();
  check_steps();
  if (seed) find(impl_of(output_).node.get())->sum.add(*seed);
  for (std::size_t i = order_.size(); i-- > 0;) {
    Step& step = *order_[i];
    if (step.is_target) step.gradient = step.sum.take();
    if (step.leads_to_target) propagate(step);
  }
}

// Depth first, with a stack of its own.
void Pass::sort_from(const std::shared_ptr<Node>& root) {
  std::vector<Step*> path;
  const auto visit = [&](const std::shared_ptr<Node>& node) -> Step* {
    if (node == nullptr) return nullptr;
    Step*& step = step_of_[node.get()];
    if (step == nullptr) {
      step = &storage_.emplace_back(Step{node});
      (node->number < horizon_ ? order_ : path).push_back(step);
    }
    return step;
  };
  for (visit(root); !path.empty();) {
    Step* step = path.back();
    if (step->inputs.size() < step->node->inputs.size()) {
      step->inputs.push_back(visit(step->node->inputs[step->inputs.size()].node));
    } else {
      order_.push_back(step);
      path.pop_back();
    }
  }
}

void Pass::propagate(Step& step) {
  Node& node = *step.node;
  if (node.window) step.sum.move_parts_to(step.inputs[0]->sum, *node.window, node.inputs[0].shape);
  step.incoming = step.is_target ? step.gradient : step.sum.take();
  if (node.is_collective) joint_->agree_on_gradient(step);
  if (step.incoming) {
    // A user's rule may have written to something since the first check.
    node.check_usable(verified_);
    if (node.has_user_rule) step.incoming = exclusive(step.incoming);
    step.pass = this;
    step.results.resize(step.inputs.size());
    step.run_rule();
    if (node.has_user_rule) {
      verified_.clear();
      step.stand_ins.clear();
      if (checks_rules_) check_differentiable_rule(step);
    }
    step.incoming.reset();
  }
  if (!retains_) node.spend();
  for (std::size_t i = 0; i < step.results.size(); ++i) {
    if (const auto& result = step.results[i]) step.inputs[i]->sum.add(*result);
  }
  step.results.clear();
}

Tensor exclusive(std::optional<Tensor>& slot) {
  const Tensor gradient = slot.value();
  slot.reset();
  const TensorImpl& impl = impl_of(gradient);
  const Storage& storage = *impl.storage;
  const bool unshared = Access::handle(gradient).use_count() == 1 && impl.storage.use_count() == 1;
  const bool plain = storage.kind() == Storage::Kind::owned && !storage.is_inference() &&
                     !impl.requires_grad && gradient.is_contiguous() &&
                     storage.bytes() == gradient.numel() * element_size(gradient.dtype());
  return unshared && plain ? gradient : gradient.clone();
}

}  // namespace spgrad::detail
