#include <optional>
#include <spgrad/binding_ops.hpp>
#include <spgrad/products.hpp>

#include "bindings/c/handles.hpp"

using namespace spgrad;
using namespace spgrad::detail;
using namespace spgrad::detail::capi;

namespace {

Activation to_activation(spgrad_activation activation) {
  return look_up<Activation>({{SPGRAD_ACTIVATION_NONE, Activation::none},
                              {SPGRAD_ACTIVATION_RELU, Activation::relu},
                              {SPGRAD_ACTIVATION_GELU, Activation::gelu},
                              {SPGRAD_ACTIVATION_SILU, Activation::silu}},
                             activation, "spgrad_activation");
}

std::optional<Tensor> optional_input(const spgrad_view* view, const char* name) {
  if (view == nullptr) return {};
  return input(view, name);
}

// Where the wanted gradients go. Each is checked against its operand before anything is computed.
class GradientTargets {
 public:
  GradientTargets(const spgrad_matrix* a, const Tensor& x, const std::optional<Tensor>& bias,
                  const spgrad_view* grad_x, const spgrad_view* grad_values,
                  const spgrad_view* grad_bias) {
    required(a, "the matrix");
    if (grad_x != nullptr) x_.emplace(grad_x, "grad_x").check_fits(x);
    if (grad_values != nullptr) {
      values_.emplace(grad_values, "grad_values").check_fits(unfrozen(a).values());
    }
    if (grad_bias != nullptr) {
      if (!bias) fail<Error>("bias is null; pass it, or leave grad_bias null too");
      bias_.emplace(grad_bias, "grad_bias").check_fits(bias.value());
    }
    if (!x_ && !values_ && !bias_) fail<Error>("every gradient is null; ask for at least one");
  }

  WantedGradients wanted() const {
    return {.of_values = values_.has_value(), .of_x = x_.has_value(), .of_bias = bias_.has_value()};
  }

  void write(const ProductGradients& gradients) const {
    if (x_) x_->write(gradients.of_x.value());
    if (values_) values_->write(gradients.of_values.value());
    if (bias_) bias_->write(gradients.of_bias.value());
  }

 private:
  std::optional<Output> x_, values_, bias_;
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
      const Tensor y =
          spgrad::linear(input(x, "x"), unfrozen(weight), optional_input(bias, "bias"));
      return target.write(activate(y, last));
    }
    const ScopedTensor dense = scoped_input(x, "x");
    const ScopedTensor target = scoped_output(out, "out");
    if (bias == nullptr) return linear_out(target.get(), dense.get(), *frozen, {}, last);
    linear_out(target.get(), dense.get(), *frozen, scoped_input(bias, "bias").get(), last);
  });
}

spgrad_status spgrad_sddmm(const spgrad_matrix* pattern, const spgrad_view* u, const spgrad_view* v,
                           const spgrad_view* out) {
  return guarded(__func__, [&] {
    const Output target(out, "out");
    target.write(sddmm_at_entries(unfrozen(pattern), input(u, "u"), input(v, "v")));
  });
}

spgrad_status spgrad_matmul_backward(const spgrad_matrix* a, const spgrad_view* x,
                                     const spgrad_view* grad_out, const spgrad_view* grad_x,
                                     const spgrad_view* grad_values) {
  return guarded(__func__, [&] {
    const Tensor dense = input(x, "x");
    const GradientTargets targets(a, dense, {}, grad_x, grad_values, nullptr);
    targets.write(matmul_gradients(a->held, dense, input(grad_out, "grad_out"), targets.wanted()));
  });
}

spgrad_status spgrad_linear_backward(const spgrad_view* x, const spgrad_matrix* weight,
                                     const spgrad_view* bias, spgrad_activation activation,
                                     const spgrad_view* grad_out, const spgrad_view* grad_x,
                                     const spgrad_view* grad_values, const spgrad_view* grad_bias) {
  return guarded(__func__, [&] {
    const Activation last = to_activation(activation);
    const Tensor dense = input(x, "x");
    const std::optional<Tensor> offset = optional_input(bias, "bias");
    const GradientTargets targets(weight, dense, offset, grad_x, grad_values, grad_bias);
    targets.write(linear_gradients(dense, weight->held, offset, last, input(grad_out, "grad_out"),
                                   targets.wanted()));
  });
}
