#pragma once

#include <array>
#include <span>
#include <spgrad/autograd.hpp>
#include <utility>

#include "autograd/engine/gradient_sum.hpp"
#include "autograd/engine/read_log.hpp"
#include "src/tensor/tensor_impl.hpp"
#include "src/tensor/thread_mode.hpp"

namespace spgrad::detail {

struct Subgraph;

// How every differentiable op joins the graph, under the name of the thread's OpScope:
//
//   Recorder op(a, b);
//   if (op.needs(0)) op.save_input(1);
//   return op.finish(/* the result, from raw:: functions */, [](Backward& pass) { ... });
//
// It does nothing unless the thread is in grad mode and an input requires grad.
class Recorder {
 public:
  template <std::same_as<Tensor>... Inputs>
  explicit Recorder(const Inputs&... inputs) {
    if (ReadLog::is_open()) (ReadLog::note(inputs), ...);
    if (thread_mode == Mode::grad && (impl_of(inputs).requires_grad || ...)) {
      begin(std::array{inputs...});
    }
  }
  explicit Recorder(std::span<const Tensor> inputs);

  bool active() const { return node_ != nullptr; }
  bool needs(std::size_t input) const;

  // Lets the rule read an input or the output. Save only what a needed gradient reads.
  void save_input(std::size_t input);
  void save_output() { saves_output_ = true; }
  // The rule is the user's, so it gets a gradient that it may write to.
  void mark_user_rule();
  // The output shows these elements of the one input. Only for an active recorder.
  void mark_view(Window window);

  // `output` must be a tensor that nobody else holds yet. Integers have no gradient.
  template <class Rule>
  Tensor finish(const Tensor& output, Rule&& rule) {
    if (active() && !is_integer(output.dtype())) attach(output, std::forward<Rule>(rule));
    return output;
  }

 private:
  void begin(std::span<const Tensor> inputs);
  void attach(const Tensor& output, std::function<void(Backward&)> rule);

  std::shared_ptr<Node> node_;
  std::vector<Tensor> inputs_;
  bool saves_output_ = false;
};

// For rules: what is known of an input without saving it.
const Shape& input_shape(const Backward& pass, std::size_t input);
DType input_dtype(const Backward& pass, std::size_t input);
// Sets the gradient of an input that was broadcast or widened, by summing and then narrowing.
void set_reduced(Backward& pass, std::size_t input, const Tensor& gradient);
// Sets the gradient of an op's one input to zero but in one place.
void set_part(Backward& pass, Part part);
// The rule of a marked view.
void set_in_window(Backward& pass);

// f(inputs), whose ops fail and are recorded under their own names. See Note [Op names].
Tensor call_users(const TensorFunction& f, const std::vector<Tensor>& inputs);

// Note [Stand-ins]. One argument of a function may be another, or be computed from it. To take
// partial derivatives, each gets a node of its own: a recorded alias of x if x requires grad, and
// else a new leaf. Call it in grad mode.
Tensor stand_in(const Tensor& x);

// A tensor that recorded ops can save, and that is in the caller's graph only if `is_recording`.
Tensor saveable(const Tensor& x, bool is_recording);

// Whether the caller can ask for a gradient through `graph`, given the leaves that are only ours.
bool leads_outside(const Subgraph& graph, const std::vector<Tensor>& points);

// The result of an op that has nothing to do: `x` itself, untracked where the mode says so.
inline Tensor unchanged(const Tensor& x) {
  return thread_mode != Mode::grad && impl_of(x).requires_grad ? x.detach() : x;
}

}  // namespace spgrad::detail
