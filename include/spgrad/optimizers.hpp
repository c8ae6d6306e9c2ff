// Optimisers, with PyTorch's update rules. For a sparse parameter pass its `values()`: its pattern
// stays, and the state costs O(nnz).
#pragma once

#include <memory>
#include <spgrad/state_dict.hpp>
#include <spgrad/tensor.hpp>
#include <vector>

namespace spgrad {

/// The settings of Sgd. None may be negative.
struct SgdOptions {
  double lr = 1e-3;         ///< The learning rate.
  double weight_decay = 0;  ///< This multiple of the parameter is added to its gradient.
  double momentum = 0;      ///< This multiple of the last direction is added to the next.
};

/// The settings of Adam and AdamW. None may be negative.
struct AdamOptions {
  double lr = 1e-3;         ///< The learning rate.
  double weight_decay = 0;  ///< Adam adds this multiple of the parameter to its gradient.
  double beta1 = 0.9;       ///< The decay of the gradient's running mean; below 1.
  double beta2 = 0.999;     ///< The decay of its square's running mean; below 1.
  double eps = 1e-8;        ///< Added to the root of the latter before dividing.
};

/// What the optimisers share. Parameters are distinct leaves that require grad, of any floating
/// dtypes and devices. A half-precision parameter is stepped in a float32 copy, so that small
/// steps add up. Where you write to the parameter, the copy follows.
class SPGRAD_API Optimizer {
 public:
  /// Takes the parameters and state. `other` may then only be assigned to or destroyed.
  Optimizer(Optimizer&& other) noexcept;
  /// The same, dropping those that this one had.
  Optimizer& operator=(Optimizer&& other) noexcept;
  /// Frees the state. The parameters keep their values and gradients.
  virtual ~Optimizer();

  /// Updates, in place and in any mode, each parameter that has a gradient. If it throws, neither a
  /// parameter nor the state has changed. Only a parameter's first step allocates memory.
  void step();
  /// Empties each parameter's `grad()`.
  void zero_grad();

  /// The learning rate.
  double lr() const;
  /// Sets it for the steps to come, as a schedule would.
  void set_lr(double lr);

  /// A copy of the options and of what the steps so far have left, under names that start with
  /// "optimizer.", to merge with the model's. It holds neither the parameters nor their gradients.
  StateDict state() const;
  /// Takes a copy of such a state, options included, and ignores other names. It must come from the
  /// same kind of optimiser, whose parameters had the same shapes, dtypes and order. If it throws,
  /// nothing has changed.
  void load_state(const StateDict& state);

  /// After pruning or regrowing: the values of `next` take the place of those of `last` as a
  /// parameter. Positions that both store keep their state, and new ones start from zero. The two
  /// have one shape, dtype and device, and the new values are a leaf that requires grad.
  template <Sparse S>
  void replace(const S& last, const S& next) {
    replace_parts(parts_of(last), parts_of(next));
  }

 private:
  friend class Sgd;
  friend class Adam;
  friend class AdamW;
  void replace_parts(const detail::SparseParts& last, const detail::SparseParts& next);
  struct Impl;
  explicit Optimizer(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

/// Gradient descent, with optional momentum.
class SPGRAD_API Sgd : public Optimizer {
 public:
  /// Shares the parameters, and updates them in `step`.
  Sgd(std::vector<Tensor> parameters, SgdOptions options = {});
};

/// Kingma and Ba's Adam. The two parts of a complex element are scaled separately.
class SPGRAD_API Adam : public Optimizer {
 public:
  /// Shares the parameters, and updates them in `step`.
  Adam(std::vector<Tensor> parameters, AdamOptions options = {});
};

/// Adam with decoupled weight decay: each step first scales the parameter by 1 - lr × weight_decay.
class SPGRAD_API AdamW : public Optimizer {
 public:
  /// Shares the parameters, and updates them in `step`.
  AdamW(std::vector<Tensor> parameters, AdamOptions options = {});
};

/// Scales the gradients, in place, so that their joint Euclidean norm is at most `limit`. Returns
/// the norm that they had. If an element is infinite or NaN, so is the result, and nothing changes.
SPGRAD_API double clip_grad_norm_(const std::vector<Tensor>& parameters, double limit);

}  // namespace spgrad
