#pragma once

#include <utility>

#include "src/core/fail.hpp"

namespace spgrad::detail {

// For an op that calls a user's function as often as this process's own numbers say. Other ranks
// would call it more or less often. So while this lives, the thread's passes leave them out, and a
// collective op with them is an error.
class OneProcess {
 public:
  OneProcess() : previous_(std::exchange(op_, OpScope::name())) {}
  OneProcess(const OneProcess&) = delete;
  OneProcess& operator=(const OneProcess&) = delete;
  ~OneProcess() { op_ = previous_; }

  // Null if there is none.
  static const char* op() { return op_; }

 private:
  static inline thread_local constinit const char* op_ = nullptr;
  const char* previous_;
};

}  // namespace spgrad::detail
