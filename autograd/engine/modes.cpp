#include "src/tensor/thread_mode.hpp"

namespace spgrad {

using detail::thread_mode;

Mode current_mode() noexcept { return thread_mode; }

NoGrad::NoGrad() : previous_(thread_mode) {
  if (previous_ == Mode::grad) thread_mode = Mode::no_grad;
}
NoGrad::~NoGrad() { thread_mode = previous_; }

InferenceMode::InferenceMode() : previous_(std::exchange(thread_mode, Mode::inference)) {}
InferenceMode::~InferenceMode() { thread_mode = previous_; }

}  // namespace spgrad
