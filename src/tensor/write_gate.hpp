#pragma once

#include <array>
#include <optional>

#include "src/core/strides.hpp"
#include "src/tensor/tensor_impl.hpp"

namespace spgrad::detail {

// The gate that every write to a user's tensor passes. Whatever can refuse the write does so before
// the kernel runs, so that a call that throws has changed nothing.
class Write {
 public:
  // Refuses a target that the mode, its memory or its strides don't let anyone write.
  explicit Write(const Tensor& target);

  // Refuses an operand that requires grad. One that overlaps the target is copied, and the copy is
  // returned. Up to two operands.
  const Tensor& read(const Tensor& operand);

  // Call once the target has changed.
  void done() const { impl_of(target_).storage->count_write(); }

 private:
  const Tensor& target_;
  Addresses addresses_;
  std::array<std::optional<Tensor>, 2> copies_;
};

}  // namespace spgrad::detail
