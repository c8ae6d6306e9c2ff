// The backward pass. It runs on the calling thread, keeps its state to itself, and never recurses.
#include <deque>
#include <spgrad/dense_ops.hpp>
#include <spgrad/factories.hpp>
#include <unordered_map>

#include "autograd/checks.hpp"
#include "autograd/modes.hpp"
#include "autograd/node.hpp"
#include "autograd/ops.hpp"
#include "autograd/raw.hpp"
#include "autograd/recorder.hpp"

namespace spgrad {
namespace detail {

// One node's part in one pass.
struct Step {
  std::shared_ptr<Node> node;
  std::vector<Step*> inputs{};       // null where the input needs no gradient
  std::optional<Tensor> gradient{};  // the sum so far
  bool is_target = false;            // the caller wants its gradient
  bool leads_to_target = false;      // so its rule has to run

  // What the rule reads and writes while it runs.
  const char* pass_name = nullptr;
  std::optional<Tensor> incoming{};
  std::vector<std::optional<Tensor>> results{};

  bool wanted() const { return is_target || leads_to_target; }
  void add(const Tensor& term) { gradient = gradient ? *gradient + term : term; }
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
  Pass(const Tensor& output, GradOptions options)
      : mode_(options.create_graph ? Mode::grad : Mode::no_grad),
        retains_(options.retain_graph || options.create_graph) {
    check_recorded(output);
    sort_from(impl_of(output).node);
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
      if (step->leads_to_target) step->node->check_usable();
    }
    order_.back()->gradient = grad_output;
    for (std::size_t i = order_.size(); i-- > 0;) {
      if (order_[i]->leads_to_target) propagate(*order_[i]);
    }
  }

 private:
  // Depth first, with a stack of its own.
  void sort_from(const std::shared_ptr<Node>& root) {
    std::vector<Step*> path;
    const auto visit = [&](const std::shared_ptr<Node>& node) -> Step* {
      if (node == nullptr) return nullptr;
      Step*& step = step_of_[node.get()];
      if (step == nullptr) {
        step = &storage_.emplace_back(Step{node});
        path.push_back(step);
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

  void propagate(Step& step) const {
    Node& node = *step.node;
    if (step.gradient) {
      node.check_usable();  // a user's rule may have written to something since the first check
      step.incoming = step.gradient;
      if (!step.is_target) step.gradient.reset();
      if (node.has_user_rule) step.incoming = exclusive(step.incoming);
      step.results.resize(step.inputs.size());
      step.run_rule();
      step.incoming.reset();
    }
    if (!retains_) node.spend();
    for (std::size_t i = 0; i < step.results.size(); ++i) {
      if (const auto& result = step.results[i]) step.inputs[i]->add(*result);
    }
    step.results.clear();
  }

  ForcedMode mode_;
  bool retains_;
  std::deque<Step> storage_;
  std::unordered_map<const Node*, Step*> step_of_;
  std::vector<Step*> order_;
};

// Adds each gradient to its leaf: to all of them or, if a sum throws, to none. The sums are made
// outside the lock, and made again if another thread got to a leaf first.
void add_to_leaves(const std::vector<Step*>& steps) {
  struct Update {
    std::shared_ptr<TensorImpl> leaf;
    Tensor term;
    std::optional<Tensor> before{};
    std::optional<Tensor> after{};
  };
  std::vector<Update> updates;
  for (Step* step : steps) {
    auto leaf = step->node->leaf.lock();
    if (leaf && leaf->requires_grad && step->gradient) {
      updates.push_back({std::move(leaf), exclusive(step->gradient)});
    }
  }
  const auto identity = [](const std::optional<Tensor>& tensor) {
    return tensor ? &impl_of(*tensor) : nullptr;
  };
  for (;;) {
    {
      const std::lock_guard lock(leaf_mutex());
      bool ready = true;
      for (Update& update : updates) {
        if (identity(update.leaf->grad) != identity(update.before)) {
          update.before = update.leaf->grad;
          update.after.reset();
        }
        if (!update.before) update.after = update.term;
        ready = ready && update.after;
      }
      if (ready) {
        for (Update& update : updates) update.leaf->grad = update.after;
        return;
      }
    }
    for (Update& update : updates) {
      if (update.before && !update.after) update.after = *update.before + update.term;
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
  Pass pass(output, options);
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
