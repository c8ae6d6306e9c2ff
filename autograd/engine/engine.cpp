// The backward pass. It runs on the calling thread, keeps its state to itself, and never recurses.
#include <algorithm>
#include <deque>
#include <spgrad/dense_ops.hpp>
#include <spgrad/factories.hpp>
#include <unordered_map>

#include "autograd/engine/node.hpp"
#include "autograd/engine/recorder.hpp"
#include "autograd/ops/ops.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"
#include "src/tensor/thread_mode.hpp"

namespace spgrad {
namespace detail {

// One node's part in one pass.
struct Step {
  std::shared_ptr<Node> node;
  std::vector<Step*> inputs{};  // null where the input needs no gradient
  GradientSum sum{};
  std::optional<Tensor> gradient{};  // of a target, once the sum is complete
  bool is_target = false;            // the caller wants its gradient
  bool leads_to_target = false;      // so its rule has to run

  // What the rule reads and writes while it runs.
  const char* pass_name = nullptr;
  std::optional<Tensor> incoming{};
  std::vector<std::optional<Tensor>> results{};

  bool wanted() const { return is_target || leads_to_target; }
  void run_rule() {
    pass_name = OpScope::name();
    const RunningRule running(*node);
    Backward pass(*this);
    node->rule(pass);
  }
};

namespace {

// The gradient as a contiguous tensor that nothing else refers to. It copies only if it must.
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

// A saved tensor, back in the graph if the pass is being recorded.
Tensor restore(const Saved& saved, const std::shared_ptr<Node>& node) {
  Tensor tensor = saved.value.detach();
  if (node != nullptr && thread_mode == Mode::grad) {
    TensorImpl& impl = impl_of(tensor);
    impl.node = node;
    impl.requires_grad = true;
    impl.recorded_version = saved.version;
  }
  return tensor;
}

void check_recorded(const Tensor& output) {
  if (!output.requires_grad()) {
    fail<AutogradError>(
        "the tensor has no graph; call requires_grad_() on an input, and compute it outside "
        "NoGrad and InferenceMode");
  }
  check_unedited(output);
}

class Pass {
 public:
  // Looks no further than the nodes whose number is below `horizon`.
  Pass(const Tensor& output, GradOptions options, std::uint64_t horizon = 0)
      : mode_(options.create_graph ? Mode::grad : Mode::no_grad),
        retains_(options.retain_graph || options.create_graph) {
    check_recorded(output);
    sort_from(impl_of(output).node, horizon);
  }

  // Every step, each after those of its inputs.
  const std::vector<Step*>& steps() const { return order_; }

  Step* find(const Node* node) const {
    const auto found = step_of_.find(node);
    return found == step_of_.end() ? nullptr : found->second;
  }

  // Leaves the gradient of each target in its step.
  void run(const Tensor& grad_output) {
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

 private:
  // Depth first, with a stack of its own.
  void sort_from(const std::shared_ptr<Node>& root, std::uint64_t horizon) {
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

  void propagate(Step& step) {
    Node& node = *step.node;
    if (node.window)
      step.sum.move_parts_to(step.inputs[0]->sum, *node.window, node.inputs[0].shape);
    step.incoming = step.is_target ? step.gradient : step.sum.take();
    if (step.incoming) {
      node.check_usable(
          verified_);  // a user's rule may have written to something since the first check
      if (node.has_user_rule) step.incoming = exclusive(step.incoming);
      step.results.resize(step.inputs.size());
      step.run_rule();
      if (node.has_user_rule) verified_.clear();
      step.incoming.reset();
    }
    if (!retains_) node.spend();
    for (std::size_t i = 0; i < step.results.size(); ++i) {
      if (const auto& result = step.results[i]) step.inputs[i]->sum.add(*result);
    }
    step.results.clear();
  }

  ForcedMode mode_;
  bool retains_;
  Verified verified_;
  std::deque<Step> storage_;
  std::unordered_map<const Node*, Step*> step_of_;
  std::vector<Step*> order_;
};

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

// The gradient of a loss with respect to itself.
Tensor unit_gradient(const Tensor& output) {
  check_recorded(output);
  if (output.numel() != 1 || is_complex(output.dtype())) {
    fail<AutogradError>(
        "the output ({} {}) is not one real number; reduce it to one, or pass grad_output",
        output.dtype(), output.shape());
  }
  const ForcedMode mode(Mode::no_grad);
  return ones(output.shape(), options_of(output));
}

void check_grad_output(const Tensor& output, const Tensor& grad_output) {
  check_alike(output, grad_output);
  if (grad_output.shape() != output.shape()) {
    fail<ShapeError>("grad_output has shape {}; give it the output's, {}", grad_output.shape(),
                     output.shape());
  }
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
  const OpScope scope(step_->pass_name);
  const Node::Input& edge = input_of(*step_, input);
  return restore(edge.saved.value(), edge.node);
}

Tensor Backward::output() const { return restore(step_->node->output.value(), step_->node); }

bool Backward::needs(std::size_t input) const {
  const OpScope scope(step_->pass_name);
  return input_of(*step_, input).node != nullptr && step_->inputs[input]->wanted();
}

void Backward::set(std::size_t input, const Tensor& gradient) {
  if (!needs(input)) return;
  const OpScope scope(step_->pass_name);
  const Node::Input& edge = input_of(*step_, input);
  if (gradient.shape() != edge.shape || gradient.dtype() != edge.options.dtype ||
      gradient.device() != edge.options.device) {
    fail<AutogradError>(
        "the rule of {} gave input {} a gradient that is {} {} on {}; make it {} {} on {}, like "
        "the input",
        step_->node->name, input, gradient.dtype(), gradient.shape(), gradient.device(),
        edge.options.dtype, edge.shape, edge.options.device);
  }
  step_->results[input] = gradient;
}

void Tensor::backward(GradOptions options) const {
  const OpScope scope("backward");
  backward(unit_gradient(*this), options);
}

void Tensor::backward(const Tensor& grad_output, GradOptions options) const {
  const OpScope scope("backward");
  Pass pass(*this, options);
  check_grad_output(*this, grad_output);
  for (Step* step : pass.steps()) step->is_target = step->node->is_leaf;
  pass.run(grad_output);
  add_to_leaves(pass.steps());
}

std::vector<Tensor> grad(const Tensor& scalar_output, const std::vector<Tensor>& inputs,
                         GradOptions options) {
  const OpScope scope("grad");
  return grad(scalar_output, inputs, unit_gradient(scalar_output), options);
}

std::vector<Tensor> grad(const Tensor& output, const std::vector<Tensor>& inputs,
                         const Tensor& grad_output, GradOptions options) {
  const OpScope scope("grad");
  std::uint64_t horizon = UINT64_MAX;
  for (const Tensor& input : inputs) {
    if (input.requires_grad())
      horizon = std::min<std::uint64_t>(horizon, impl_of(input).node->first_user);
  }
  Pass pass(output, options, horizon);
  check_grad_output(output, grad_output);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].requires_grad()) {
      fail<AutogradError>("input {} doesn't require grad; call requires_grad_() before using it",
                          i);
    }
    if (Step* step = pass.find(impl_of(inputs[i]).node.get())) step->is_target = true;
  }
  pass.run(grad_output);

  std::vector<Tensor> gradients;
  gradients.reserve(inputs.size());
  for (const Tensor& input : inputs) {
    Step* step = pass.find(impl_of(input).node.get());
    if (step == nullptr || !step->gradient) {
      gradients.push_back(raw::filled(input.shape(), options_of(input)));
    } else {
      gradients.push_back(exclusive(step->gradient));
      step->gradient = gradients.back();  // for an input that is listed twice
    }
  }
  return gradients;
}

}  // namespace spgrad
