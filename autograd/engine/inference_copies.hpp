#pragma once

#include <utility>

namespace spgrad::detail {

// While it lives, an op on this thread that would save an inference tensor saves a copy. It is for
// ops that must record a user's function, with whatever that captures, in every mode.
class InferenceCopies {
 public:
  InferenceCopies() : previous_(std::exchange(are_allowed_, true)) {}
  InferenceCopies(const InferenceCopies&) = delete;
  InferenceCopies& operator=(const InferenceCopies&) = delete;
  ~InferenceCopies() { are_allowed_ = previous_; }

  static bool are_allowed() { return are_allowed_; }

 private:
  static inline thread_local constinit bool are_allowed_ = false;
  bool previous_;
};

}  // namespace spgrad::detail
