#pragma once

#include <optional>
#include <spgrad/modes.hpp>

namespace spgrad::bench {

// The guard for a mode that is chosen at run time. Grad mode needs none.
class ScopedMode {
 public:
  explicit ScopedMode(Mode mode) {
    if (mode == Mode::no_grad) no_grad_.emplace();
    if (mode == Mode::inference) inference_.emplace();
  }

 private:
  std::optional<NoGrad> no_grad_;
  std::optional<InferenceMode> inference_;
};

}  // namespace spgrad::bench
