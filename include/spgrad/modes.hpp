#pragma once

#include <spgrad/export.hpp>

namespace spgrad {

/// What the calling thread's ops do about gradients, from most bookkeeping to least.
enum class Mode {
  grad,      ///< Ops are recorded if an input requires grad.
  no_grad,   ///< Under NoGrad.
  inference  ///< Under InferenceMode.
};

/// The calling thread's mode. Every thread starts in `Mode::grad`.
SPGRAD_API Mode current_mode() noexcept;

/// While it lives, this thread records no ops. Inside InferenceMode it changes nothing.
class SPGRAD_API NoGrad {
 public:
  /// Enters the mode.
  [[nodiscard]] NoGrad();
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;
  /// Restores the mode that it found.
  ~NoGrad();

 private:
  Mode previous_;
};

/// While it lives, this thread records ops again, under NoGrad or in a backward rule.
class SPGRAD_API EnableGrad {
 public:
  /// Enters the mode. Under InferenceMode that is an AutogradError.
  [[nodiscard]] EnableGrad();
  EnableGrad(const EnableGrad&) = delete;
  EnableGrad& operator=(const EnableGrad&) = delete;
  /// Restores the mode that it found.
  ~EnableGrad();

 private:
  Mode previous_;
};

/// While it lives, this thread records no ops, and its new tensors are inference tensors:
/// they have no version counter, and backward can never save them.
class SPGRAD_API InferenceMode {
 public:
  /// Enters the mode.
  [[nodiscard]] InferenceMode();
  InferenceMode(const InferenceMode&) = delete;
  InferenceMode& operator=(const InferenceMode&) = delete;
  /// Restores the mode that it found.
  ~InferenceMode();

 private:
  Mode previous_;
};

}  // namespace spgrad
