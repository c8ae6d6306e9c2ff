// Optimisers, with PyTorch's update rules. For a sparse parameter pass its `values()`: its pattern
// stays, and the state costs O(nnz).
#pragma once

#include <memory>
#include <spgrad/tensor.hpp>
#include <vector>

namespace spgrad {

struct SgdOptions {
  double lr = 1e-3;
  double weight_decay = 0;  ///< This multiple of the parameter is added to its gradient.
  double momentum = 0;
};

struct AdamOptions {
  double lr = 1e-3;
  double weight_decay = 0;  ///< This multiple of the parameter is added to its gradient.
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
};

/// What the optimisers share. Parameters are distinct leaves that require grad, of any floating
/// dtypes and devices. The state of a half-precision parameter is float32.
class SPGRAD_API Optimizer {
 public:
  Optimizer(Optimizer&& other) noexcept;
  Optimizer& operator=(Optimizer&& other) noexcept;
  virtual ~Optimizer();

  /// Updates, in place and in any mode, each parameter that has a gradient. If it throws, neither a
  /// parameter nor the state has changed.
  void step();
  /// Empties each parameter's `grad()`.
  void zero_grad();

  double lr() const;
  void set_lr(double lr);

 private:
  friend class Sgd;
  friend class Adam;
  struct Impl;
  explicit Optimizer(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

/// Gradient descent, with optional momentum.
class SPGRAD_API Sgd : public Optimizer {
 public:
  Sgd(std::vector<Tensor> parameters, SgdOptions options = {});
};

/// Kingma and Ba's Adam. The two parts of a complex element are scaled separately.
class SPGRAD_API Adam : public Optimizer {
 public:
  Adam(std::vector<Tensor> parameters, AdamOptions options = {});
};

}  // namespace spgrad
