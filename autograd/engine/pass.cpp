#include "autograd/engine/pass.hpp"

#include <algorithm>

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

}  // namespace

void Step::run_rule() {
  const RunningRule running(*node);
  Backward context(*this);
  node->rule(context);
}

Pass::Pass(const Tensor& output, GradOptions options, std::uint64_t horizon)
    : name_(OpScope::name()),
      mode_(options.create_graph ? Mode::grad : Mode::no_grad),
      is_recorded_(options.create_graph),
      retains_(options.retain_graph || options.create_graph) {
  check_recorded(output);
  sort_from(impl_of(output).node, horizon);
}

Pass::Pass(const Tensor& output, const Step& outer)
    : name_(outer.pass->name_),
      mode_(outer.pass->is_recorded_ ? Mode::grad : Mode::no_grad),
      is_recorded_(outer.pass->is_recorded_),
      retains_(is_recorded_),
      checks_rules_(outer.pass->checks_rules_) {
  check_recorded(output);
  for (Step* input : outer.inputs) {
    if (input != nullptr) step_of_.emplace(input->node.get(), input);
  }
  sort_from(impl_of(output).node, 0);
}

Step* Pass::find(const Node* node) const {
  const auto found = step_of_.find(node);
  return found == step_of_.end() ? nullptr : found->second;
}

void Pass::run(const Tensor& grad_output) {
  for (Step* step : order_) {
    for (const Step* input : step->inputs) {
      if (input != nullptr && input->wanted()) step->leads_to_target = true;
    }
    if (step->leads_to_target) step->node->check_usable(verified_);
  }
  order_.back()->sum.add(grad_output);
  for (std::size_t i = order_.size(); i-- > 0;) {
    Step& step = *order_[i];
    if (step.is_target) step.gradient = step.sum.take();
    if (step.leads_to_target) propagate(step);
  }
}

std::vector<Tensor> Pass::gradients_of(const std::vector<Tensor>& inputs,
                                       const Tensor& grad_output) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].requires_grad()) {
      fail<AutogradError>("input {} doesn't require grad; call requires_grad_() before using it",
                          i);
    }
    const Node& node = *impl_of(inputs[i]).node;
    check_not_replaced(node, i, order_);
    if (Step* step = find(&node)) step->is_target = true;
  }
  run(grad_output);

  std::vector<Tensor> gradients;
  gradients.reserve(inputs.size());
  for (const Tensor& input : inputs) {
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

// Depth first, with a stack of its own.
void Pass::sort_from(const std::shared_ptr<Node>& root, std::uint64_t horizon) {
  std::vector<Step*> path;
  const auto visit = [&](const std::shared_ptr<Node>& node) -> Step* {
    if (node == nullptr) return nullptr;
    Step*& step = step_of_[node.get()];
    if (step == nullptr) {
      step = &storage_.emplace_back(Step{node});
      (node->number < horizon ? order_ : path).push_back(step);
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

std::uint64_t horizon_of(const std::vector<Tensor>& inputs) {
  std::uint64_t horizon = UINT64_MAX;
  for (const Tensor& input : inputs) {
    if (!input.requires_grad()) continue;
    horizon = std::min<std::uint64_t>(horizon, impl_of(input).node->first_user);
  }
  return horizon;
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

void check_recorded(const Tensor& output) {
  if (!output.requires_grad()) {
    fail<AutogradError>(
        "the tensor has no graph; call requires_grad_() on an input, and compute it outside "
        "NoGrad and InferenceMode");
  }
  check_unedited(output);
}

}  // namespace spgrad::detail
