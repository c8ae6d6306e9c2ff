#pragma once

#include <spgrad/modes.hpp>
#include <utility>

namespace spgrad::detail {

inline thread_local constinit Mode thread_mode = Mode::grad;

// Sets the mode whatever it was, which the public guards never do.
class ForcedMode {
 public:
  explicit ForcedMode(Mode mode) : previous_(std::exchange(thread_mode, mode)) {}
  ForcedMode(const ForcedMode&) = delete;
  ForcedMode& operator=(const ForcedMode&) = delete;
  ~ForcedMode() { thread_mode = previous_; }

 private:
  Mode previous_;
};

}  // namespace spgrad::detail
