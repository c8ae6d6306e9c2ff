#include <deque>
#include <optional>
#include <spgrad/autograd.hpp>
#include <spgrad/products.hpp>
#include <vector>

#include "bindings/c/handles.hpp"

using namespace spgrad;
using namespace spgrad::detail;
using namespace spgrad::detail::capi;

namespace {

Activation to_activation(spgrad_activation activation) {
  return look_up<Activation>(
      {{SPGRAD_ACTIVATION_NONE, Activation::none}, {SPGRAD_ACTIVATION_RELU, Activation::relu}},
      activation, "spgrad_activation");
}

std::optional<Tensor> optional_input(const spgrad_view* view, const char* name) {
  if (view == nullptr) return {};
  return input(view, name);
}

Tensor layer(const Tensor& x, const AnySparse& weight, const std::optional<Tensor>& bias,
             Activation activation) {
  const Tensor y = spgrad::linear(x, weight, bias);
  return activation == Activation::relu ? relu(y) : y;
}

// A graph for one call, so that the gradients are those of the C++ ops' own rules.
class Gradients {
 public:
  // The operand to compute with. Its gradient goes to `target`, unless that is null.
  Tensor track(const Tensor& operand, const spgrad_view* target, const char* name) {
    if (target == nullptr) return operand;
    targets_.emplace_back(target, name).check_fits(operand);
    // A leaf of its own, as other threads may be using the operand.
    return leaves_.emplace_back(operand.detach().requires_grad_());
  }

  AnySparse track(const AnySparse& matrix, const spgrad_view* grad_values) {
    return matrix.with_values(track(matrix.values(), grad_values, "grad_values"));
  }

  void write(const Tensor& result, const spgrad_view* grad_out) const {
    if (leaves_.empty()) fail<Error>("every gradient is null; ask for at least one");
    std::vector<Tensor> gradients = grad(result, leaves_, input(grad_out, "grad_out"));
    // One may be grad_out itself, which the caller may want overwritten by another.
    for (Tensor& gradient : gradients) {
      if (impl_of(gradient).storage->kind() != Storage::Kind::owned) gradient = gradient.clone();
    }
    for (std::size_t i = 0; i < gradients.size(); ++i) targets_[i].write(gradients[i]);
  }

 private:
  ForcedMode recording_{Mode::grad};
  std::deque<Output> targets_;  // which can't move
  std::vector<Tensor> leaves_;
};

}  // namespace

spgrad_status spgrad_matmul(const spgrad_matrix* a, const spgrad_view* x, const spgrad_view* out) {
  return guarded(__func__, [&] {
    const FrozenMatrix* frozen = as_frozen(a);
    const ScopedTensor dense = scoped_input(x, "x");
    const ScopedTensor target = scoped_output(out, "out");
    if (frozen != nullptr) return spgrad::matmul_out(target.get(), *frozen, dense.get());
    spgrad::matmul_out(target.get(), unfrozen(a), dense.get());
  });
}

spgrad_status spgrad_linear(const spgrad_view* x, const spgrad_matrix* weight,
                            const spgrad_view* bias, spgrad_activation activation,
                            const spgrad_view* out) {
  return guarded(__func__, [&] {
    const Activation last = to_activation(activation);
    const FrozenMatrix* frozen = as_frozen(weight);
    if (frozen == nullptr) {
      const Output target(out, "out");
      return target.write(
          layer(input(x, "x"), unfrozen(weight), optional_input(bias, "bias"), last));
    }
    const ScopedTensor dense = scoped_input(x, "x");
    const ScopedTensor target = scoped_output(out, "out");
    if (bias == nullptr) return linear_out(target.get(), dense.get(), *frozen, {}, last);
    linear_out(target.get(), dense.get(), *frozen, scoped_input(bias, "bias").get(), last);
  });
}

spgrad_status spgrad_matmul_backward(const spgrad_matrix* a, const spgrad_view* x,
                                     const spgrad_view* grad_out, const spgrad_view* grad_x,
                                     const spgrad_view* grad_values) {
  return guarded(__func__, [&] {
    Gradients gradients;
    const Tensor dense = gradients.track(input(x, "x"), grad_x, "grad_x");
    const FrozenMatrix* frozen = as_frozen(a);
    gradients.write(frozen != nullptr && grad_values == nullptr
                        ? spgrad::matmul(*frozen, dense)
                        : spgrad::matmul(gradients.track(unfrozen(a), grad_values), dense),
                    grad_out);
  });
}

spgrad_status spgrad_linear_backward(const spgrad_view* x, const spgrad_matrix* weight,
                                     const spgrad_view* bias, spgrad_activation activation,
                                     const spgrad_view* grad_out, const spgrad_view* grad_x,
                                     const spgrad_view* grad_values, const spgrad_view* grad_bias) {
  return guarded(__func__, [&] {
    const Activation last = to_activation(activation);
    Gradients gradients;
    const Tensor dense = gradients.track(input(x, "x"), grad_x, "grad_x");
    std::optional<Tensor> offset;
    if (bias != nullptr || grad_bias != nullptr) {
      offset = gradients.track(input(bias, "bias"), grad_bias, "grad_bias");
    }
    const FrozenMatrix* frozen = as_frozen(weight);
    gradients.write(
        frozen != nullptr && grad_values == nullptr
            ? spgrad::linear(dense, *frozen, offset, last)
            : layer(dense, gradients.track(unfrozen(weight), grad_values), offset, last),
        grad_out);
  });
}
