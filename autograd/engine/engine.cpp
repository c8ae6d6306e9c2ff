// `backward` and `grad`, and what a rule sees of their pass.
#include <algorithm>
#include <spgrad/dense_ops.hpp>

#include "autograd/engine/pass.hpp"
#include "autograd/engine/recorder.hpp"
#include "autograd/ops/ops.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"
#include "src/tensor/thread_mode.hpp"

namespace spgrad {
namespace detail {

namespace {

// A half type's sum would stall, so it goes on from where it was before rounding.
LeafGradient plus(const LeafGradient& before, const Tensor& term) {
  const Tensor& sum = before.sum.value();
  if (!is_half(term.dtype())) return {sum + term};
  Tensor wide = sum.to(DType::float32);
  if (before.unrounded) wide = wide + raw::lost_in_rounding(*before.unrounded, sum);
  wide = wide + term.to(DType::float32);
  return {wide.to(term.dtype()), wide.detach()};
}

// Adds each gradient to its leaf: to all of them or, if a sum throws, to none. The sums are made
// outside the lock, and made again if another thread got to a leaf first.
void add_to_leaves(const std::vector<Step*>& steps) {
  struct Update {
    std::shared_ptr<TensorImpl> leaf;
    Tensor term;
    LeafGradient before{}, after{};
  };
  std::vector<Update> updates;
  for (Step* step : steps) {
    auto leaf = step->node->leaf.lock();
    if (leaf && leaf->requires_grad && step->gradient) {
      updates.push_back({std::move(leaf), exclusive(step->gradient)});
    }
  }
  const auto is_current = [](const Update& update) {
    const auto identity = [](const LeafGradient& grad) {
      return grad.sum ? &impl_of(*grad.sum) : nullptr;
    };
    return identity(update.leaf->grad) == identity(update.before);
  };
  for (;;) {
    for (Update& update : updates) {
      update.after =
          update.before.sum ? plus(update.before, update.term) : LeafGradient{update.term};
    }
    std::vector<LeafGradient> outdated(updates.size());  // freed after the lock is released
    const LeafLock lock;
    if (std::ranges::all_of(updates, is_current)) {
      for (const Update& update : updates) update.leaf->grad = update.after;
      return;
    }
    for (std::size_t i = 0; i < updates.size(); ++i) {
      outdated[i] = std::exchange(updates[i].before, updates[i].leaf->grad);
    }
  }
}

void run_backward(const Tensor& output, const std::optional<Tensor>& grad_output,
                  GradOptions options) {
  const OpScope scope("backward");
  Pass pass(output, options, nullptr);
  pass.run(grad_output);
  add_to_leaves(pass.steps());
}

const Node::Input& input_of(const Step& step, std::size_t input) {
  if (input >= step.inputs.size()) {
    fail<IndexError>("the rule of {} asks for input {}; use an index below {}", step.node->name,
                     input, step.inputs.size());
  }
  return step.node->inputs[input];
}

}  // namespace

const Shape& input_shape(const Backward& pass, std::size_t input) {
  return input_of(Access::step(pass), input).shape;
}

DType input_dtype(const Backward& pass, std::size_t input) {
  return input_of(Access::step(pass), input).options.dtype;
}

void set_reduced(Backward& pass, std::size_t input, const Tensor& gradient) {
  if (!pass.needs(input)) return;
  pass.set(input, sum_to(gradient, input_shape(pass, input)).to(input_dtype(pass, input)));
}

void set_part(Backward& pass, Part part) {
  Access::step(pass).inputs[0]->sum.add(std::move(part), input_shape(pass, 0));
}

void set_in_window(Backward& pass) {
  set_part(pass, {pass.grad(), Access::step(pass).node->window.value()});
}

}  // namespace detail

using namespace detail;

Tensor Backward::grad() const { return step_->incoming.value(); }

Tensor Backward::input(std::size_t input) const {
  const OpScope scope(step_->pass->name());
  const Node::Input& edge = input_of(*step_, input);
  const Saved& saved = edge.saved.value();
  if (edge.node == nullptr || thread_mode != Mode::grad) return saved.restored(nullptr);
  if (!step_->node->has_user_rule) return saved.restored(edge.node);

  step_->stand_ins.resize(step_->inputs.size());
  std::optional<Tensor>& known = step_->stand_ins[input];
  if (!known) known = stand_in(saved.restored(step_->pass->is_recorded() ? edge.node : nullptr));
  return known.value();
}

Tensor Backward::output() const {
  const bool is_recorded = step_->pass->is_recorded() && thread_mode == Mode::grad;
  return step_->node->output.value().restored(is_recorded ? step_->node : nullptr);
}

bool Backward::needs(std::size_t input) const {
  const OpScope scope(step_->pass->name());
  return input_of(*step_, input).node != nullptr && step_->inputs[input]->wanted();
}

void Backward::set(std::size_t input, const Tensor& gradient) {
  if (!needs(input)) return;
  const OpScope scope(step_->pass->name());
  const Node::Input& edge = input_of(*step_, input);
  if (gradient.shape() != edge.shape || gradient.dtype() != edge.options.dtype ||
      gradient.device() != edge.options.device) {
    fail<AutogradError>(
        "the rule of {} gave input {} a gradient that is {} {} on {}; make it {} {} on {}, like "
        "the input",
        step_->node->name, input, gradient.dtype(), gradient.shape(), gradient.device(),
        edge.options.dtype, edge.shape, edge.options.device);
  }
  // Under EnableGrad a rule may have recorded it, though the pass wants no graph.
  const bool has_stray_graph = gradient.requires_grad() && !step_->pass->is_recorded();
  step_->results[input] = has_stray_graph ? gradient.detach() : gradient;
}

void Tensor::backward(GradOptions options) const { run_backward(*this, {}, options); }

void Tensor::backward(const Tensor& grad_output, GradOptions options) const {
  run_backward(*this, grad_output, options);
}

std::vector<Tensor> grad(const Tensor& scalar_output, const std::vector<Tensor>& inputs,
                         GradOptions options) {
  const OpScope scope("grad");
  return Pass(scalar_output, options, &inputs).gradients({});
}

std::vector<Tensor> grad(const Tensor& output, const std::vector<Tensor>& inputs,
                         const Tensor& grad_output, GradOptions options) {
  const OpScope scope("grad");
  return Pass(output, options, &inputs).gradients(grad_output);
}

}  // namespace spgrad
