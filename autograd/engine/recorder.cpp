#include "autograd/engine/recorder.hpp"

#include <algorithm>
#include <string>

#include "autograd/engine/node.hpp"
#include "src/core/fail.hpp"

namespace spgrad {
namespace detail {

Recorder::Recorder(std::span<const Tensor> inputs) {
  if (ReadLog::is_open()) std::ranges::for_each(inputs, ReadLog::note);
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
  for (const Tensor& input : inputs) node_->add_input(input);
  inputs_.assign(inputs.begin(), inputs.end());
}

bool Recorder::needs(std::size_t input) const {
  return active() && node_->inputs[input].node != nullptr;
}

void Recorder::save_input(std::size_t input) {
  if (active() && !node_->inputs[input].saved)
    node_->inputs[input].saved = Saved::of(inputs_[input]);
}

void Recorder::mark_user_rule() {
  if (active()) node_->has_user_rule = true;
}

void Recorder::mark_view(Window window) { node_->window = std::move(window); }

void Recorder::attach(const Tensor& output, std::function<void(Backward&)> rule) {
  if (saves_output_) node_->output = Saved::of(output);
  node_->rule = std::move(rule);
  Node::attach(std::move(node_), output);
}

Tensor call_users(const TensorFunction& f, const std::vector<Tensor>& inputs) {
  if (!f) fail<AutogradError>("the function is empty; give one");
  const OpScope users = OpScope::suspended();
  return f(inputs);
}

Tensor stand_in(const Tensor& x) {
  Recorder op(x);
  if (!op.active()) return x.detach().requires_grad_();
  Tensor alias = op.finish(x.detach(), [](Backward& pass) { pass.set(0, pass.grad()); });
  impl_of(alias).node->is_stand_in = true;
  return alias;
}

Tensor saveable(const Tensor& x, bool is_recording) {
  if (x.is_inference()) return x.clone();
  return is_recording ? x : x.detach();
}

bool leads_outside(const Subgraph& graph, const std::vector<Tensor>& points) {
  return std::ranges::any_of(graph.sources, [&](const Node::Input& source) {
    const auto is_source = [&](const Tensor& x) { return impl_of(x).node == source.node; };
    const bool is_gone = source.node->is_leaf && source.node->leaf.expired();
    return !is_gone && std::ranges::none_of(points, is_source);
  });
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
