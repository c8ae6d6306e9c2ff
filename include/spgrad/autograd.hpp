#pragma once

#include <cstddef>
#include <functional>
#include <spgrad/tensor.hpp>
#include <string_view>
#include <vector>

namespace spgrad {

namespace detail {
struct Step;
}

/// A function of tensors, written with differentiable ops.
using TensorFunction = std::function<Tensor(const std::vector<Tensor>&)>;

/// The gradients of a real, one-element output with respect to `inputs`, leaves or not.
/// It leaves `.grad()` alone. For a sparse input, pass its `values()`. An input that the output
/// doesn't depend on gets zeros.
SPGRAD_API std::vector<Tensor> grad(const Tensor& scalar_output, const std::vector<Tensor>& inputs,
                                    GradOptions options = {});

/// The same for an output of any shape, given the gradient of a loss with respect to it.
SPGRAD_API std::vector<Tensor> grad(const Tensor& output, const std::vector<Tensor>& inputs,
                                    const Tensor& grad_output, GradOptions options = {});

/// Compares the whole Jacobian of `function` with central differences, and throws an
/// AutogradError that names the input and element where they disagree. It checks the inputs that
/// require grad (every non-integer one, if none does), which must be float64 or complex128.
/// The inputs and their `.grad()` are left alone.
SPGRAD_API void gradcheck(const TensorFunction& function, const std::vector<Tensor>& inputs);

/// `f(inputs)`, saving only the inputs. Backward runs a copy of `f` again, so whatever that
/// captures by reference must still be there, and it must do the same as before. Tensors that it
/// captures get their gradients too, and are version-checked.
SPGRAD_API Tensor checkpoint(const TensorFunction& f, const std::vector<Tensor>& inputs);

/// The derivative of `f` at `inputs` along `tangents`, which has one tensor like each input.
/// What `f` captures is held fixed. It works in every mode, and in grad mode it is differentiable.
SPGRAD_API Tensor jvp(const TensorFunction& f, const std::vector<Tensor>& inputs,
                      const std::vector<Tensor>& tangents);

/// What a backward rule reads and writes. Valid only during the rule.
class SPGRAD_API Backward {
 public:
  Backward(const Backward&) = delete;
  Backward& operator=(const Backward&) = delete;
  ~Backward() = default;

  /// The gradient of the loss with respect to the output.
  Tensor grad() const;
  /// A saved input. Under EnableGrad it requires grad if the op's input did, and `grad` gives the
  /// partial derivative with respect to it.
  Tensor input(std::size_t input) const;
  /// The saved output.
  Tensor output() const;
  /// Whether this pass wants the gradient of an input.
  bool needs(std::size_t input) const;
  /// Gives an input's gradient, with that input's shape, dtype and device. One not set is zero.
  void set(std::size_t input, const Tensor& gradient);

 private:
  friend struct detail::Access;
  friend struct detail::Step;
  explicit Backward(detail::Step& step) : step_(&step) {}

  detail::Step* step_;
};

/// An op with the caller's own gradient. `forward` runs unrecorded; the inputs and the output are
/// saved and version-checked. A `backward` written with differentiable ops has gradients too.
SPGRAD_API Tensor custom_op(std::string_view name, const std::vector<Tensor>& inputs,
                            const std::function<Tensor()>& forward,
                            std::function<void(Backward&)> backward);

}  // namespace spgrad
