#pragma once

#include <cerrno>

namespace spgrad::detail::io {

// Makes a system call until no signal interrupts it. The host's handlers may lack SA_RESTART, as
// Python's do, and on a network file system even `stat` can wait.
template <class Call>
auto uninterrupted(const Call& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

}  // namespace spgrad::detail::io
