// A backward pass maps v to Jᵀ v. That is linear in v, so a backward pass through the pass itself
// maps t to J t, whatever v was. With a complex number taken as two real ones, this holds for
// functions that aren't holomorphic too. No op needs a second rule.
#include <algorithm>
#include <spgrad/factories.hpp>

#include "autograd/engine/pass.hpp"
#include "autograd/engine/recorder.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad {
namespace detail {
namespace {

void check_tangents(const std::vector<Tensor>& inputs, const std::vector<Tensor>& tangents) {
  if (tangents.size() != inputs.size()) {
    fail<ShapeError>("there are {} inputs and {} tangents; give one tangent for each input",
                     inputs.size(), tangents.size());
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    check_alike(inputs[i], tangents[i]);
    if (is_integer(inputs[i].dtype())) {
      fail<DTypeError>("input {} is {}, which has no derivative; capture it in the function", i,
                       inputs[i].dtype());
    }
    if (tangents[i].shape() != inputs[i].shape()) {
      fail<ShapeError>("tangent {} has shape {}; give it its input's, {}", i, tangents[i].shape(),
                       inputs[i].shape());
    }
  }
}

// A number whose gradient with respect to each of `tensors` is its tangent, if its own is 1. Only
// its place in the graph matters, so nothing is multiplied or summed.
Tensor paired(const std::vector<Tensor>& tensors, const std::vector<Tensor>& tangents) {
  Recorder op(tensors);
  return op.finish(raw::filled({}, {}), [tangents](Backward& pass) {
    for (std::size_t i = 0; i < tangents.size(); ++i) pass.set(i, tangents[i]);
  });
}

// Some v, and Jᵀ v recorded as a function of it.
std::pair<Tensor, std::vector<Tensor>> pull_back(const Tensor& output,
                                                 const std::vector<Tensor>& points,
                                                 const Tensor& zero) {
  Pass pass(output, {.create_graph = true}, &points);
  pass.require_differentiable_rules();
  // With zeros, an iterative solve has nothing to do in this pass. But a user's rule that iterates
  // would then record too few of its steps.
  const auto is_users = [](const Step* step) { return step->node->has_user_rule; };
  Tensor v = std::ranges::any_of(pass.steps(), is_users)
                 ? randn(output.shape(), 0, options_of(output))
                 : zero.detach();
  return {v, pass.gradients(v.requires_grad_())};
}

Tensor push_forward(const TensorFunction& f, const std::vector<Tensor>& inputs,
                    const std::vector<Tensor>& tangents) {
  const bool is_recording = thread_mode == Mode::grad;
  const ForcedMode recording(Mode::grad);
  const std::uint64_t first = Node::next_number();
  std::vector<Tensor> points;
  std::vector<Tensor> directions;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    points.push_back(stand_in(saveable(inputs[i], is_recording)));
    directions.push_back(saveable(tangents[i], is_recording));
  }

  const Tensor output = call_users(f, points);
  if (is_integer(output.dtype())) {
    fail<DTypeError>("the function gives {}, which has no derivative; return a floating tensor",
                     output.dtype());
  }
  // Other ranks' results may come from a collective op that this one's ignores.
  std::vector<Node*> results = collective_ops_since(first);
  const bool is_joint = !results.empty();
  if (output.requires_grad()) results.push_back(impl_of(output).node.get());
  const bool captures_graph = is_recording && leads_outside({results, first}, points);

  // Each pass starts at a new node, even for a constant. It then comes after the function's
  // collective ops on every rank, so all take part. See Note [Joint passes].
  const Tensor zero = raw::filled(output.shape(), options_of(output));
  const auto [v, pulled] =
      pull_back(stand_in(output.requires_grad() ? output : zero), points, zero);
  const Tensor pairing = paired(pulled, directions);

  const auto requires_grad = [](const Tensor& x) { return x.requires_grad(); };
  const bool needs_graph = (is_joint || pairing.requires_grad()) &&
                           (captures_graph || std::ranges::any_of(directions, requires_grad));
  const bool create_graph = may_be_so_on_any_rank(first, needs_graph) && is_recording;
  return grad(stand_in(pairing), {v}, {.create_graph = create_graph})[0];
}

}  // namespace
}  // namespace detail

using namespace detail;

Tensor jvp(const TensorFunction& f, const std::vector<Tensor>& inputs,
           const std::vector<Tensor>& tangents) {
  const OpScope scope("jvp");
  check_tangents(inputs, tangents);
  const std::uint64_t first = Node::next_number();
  const Tensor result = push_forward(f, inputs, tangents);
  forget_dropped_ops_since(first);  // which would tie the caller's next pass to other ranks
  return thread_mode == Mode::inference ? result.clone() : result;
}

}  // namespace spgrad
