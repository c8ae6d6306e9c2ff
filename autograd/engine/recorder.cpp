#include "autograd/engine/recorder.hpp"

#include <algorithm>
#include <string>

#include "autograd/engine/node.hpp"
#include "src/core/fail.hpp"
#include "src/core/format.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad {
namespace detail {
namespace {

Saved save(const Tensor& tensor) {
  Storage& storage = *impl_of(tensor).storage;
  if (storage.is_inference()) {
    fail<AutogradError>(
        "backward needs an input ({} {}) that is an inference tensor, which has no version to "
        "check; clone it outside InferenceMode first",
        tensor.dtype(), tensor.shape());
  }
  // See Note [Unseen writes].
  if (!storage.can_be_watched()) return {raw::copy(tensor, tensor.dtype()), 0};
  return {tensor.detach(), storage.watch()};
}

}  // namespace

Recorder::Recorder(std::span<const Tensor> inputs) {
  const auto requires_grad = [](const Tensor& input) { return input.requires_grad(); };
  if (thread_mode == Mode::grad && std::any_of(inputs.begin(), inputs.end(), requires_grad)) {
    begin(inputs);
  }
}

void Recorder::begin(std::span<const Tensor> inputs) {
  node_ = Node::make();
  const Node* rule = RunningRule::node();
  node_->name = rule != nullptr && !rule->has_user_rule ? rule->name : OpScope::name();
  node_->inputs.reserve(inputs.size());
  for (const Tensor& input : inputs) {
    const bool needed = input.requires_grad();
    if (needed) check_unedited(input);
    node_->add_input(needed ? impl_of(input).node : nullptr, input);
  }
  inputs_.assign(inputs.begin(), inputs.end());
}

bool Recorder::needs(std::size_t input) const {
  return active() && node_->inputs[input].node != nullptr;
}

void Recorder::save_input(std::size_t input) {
  if (active() && !node_->inputs[input].saved) node_->inputs[input].saved = save(inputs_[input]);
}

void Recorder::mark_user_rule() {
  if (active()) node_->has_user_rule = true;
}

void Recorder::mark_view(Window window) { node_->window = std::move(window); }

void Recorder::attach(const Tensor& output, std::function<void(Backward&)> rule) {
  if (saves_output_) node_->output = save(output);
  node_->rule = std::move(rule);
  TensorImpl& impl = impl_of(output);
  impl.node = std::move(node_);
  impl.requires_grad = true;
  impl.recorded_version = impl.storage->watch();
}

}  // namespace detail

Tensor custom_op(std::string_view name, const std::vector<Tensor>& inputs,
                 const std::function<Tensor()>& forward, std::function<void(Backward&)> backward) {
  using detail::OpScope;
  const std::string op_name(name);
  const OpScope scope(op_name.c_str());
  if (!forward || !backward) {
    detail::fail<AutogradError>("a function of this custom op is empty; give both");
  }
  detail::Recorder op(inputs);
  for (std::size_t i = 0; i < inputs.size(); ++i) op.save_input(i);
  op.save_output();
  op.mark_user_rule();

  // Detached, as `forward` may return a tensor that others hold.
  Tensor output = [&] {
    const NoGrad unrecorded;
    const OpScope users = OpScope::suspended();
    return forward().detach();
  }();
  if (op.active() && output.is_inference()) output = output.clone();
  return op.finish(output, [rule = std::move(backward)](Backward& pass) {
    const OpScope users = OpScope::suspended();
    rule(pass);
  });
}

}  // namespace spgrad
