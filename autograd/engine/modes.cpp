#include "src/core/fail.hpp"
#include "src/tensor/thread_mode.hpp"

namespace spgrad {

using detail::thread_mode;

Mode current_mode() noexcept { return thread_mode; }

NoGrad::NoGrad() : previous_(thread_mode) {
  if (previous_ == Mode::grad) thread_mode = Mode::no_grad;
}
NoGrad::~NoGrad() { thread_mode = previous_; }

EnableGrad::EnableGrad() : previous_(thread_mode) {
  if (previous_ == Mode::inference) {
    const detail::OpScope scope("EnableGrad");
    detail::fail<AutogradError>("nothing can be recorded under InferenceMode; use NoGrad instead");
  }
  thread_mode = Mode::grad;
}
EnableGrad::~EnableGrad() { thread_mode = previous_; }

InferenceMode::InferenceMode() : previous_(std::exchange(thread_mode, Mode::inference)) {}
InferenceMode::~InferenceMode() { thread_mode = previous_; }

}  // namespace spgrad
