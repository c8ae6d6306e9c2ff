#pragma once

#include <cstddef>
#include <spgrad/export.hpp>
#include <string>

namespace spgrad {

/// Caps the threads that one op may use, for the whole process. Results don't depend on it.
/// The default is the number of cores that the process may run on, within its container's quota.
SPGRAD_API void set_num_threads(int count);
/// The threads that an op called from this thread may use.
SPGRAD_API int num_threads();

/// While it lives, this thread's ops use at most `count` threads, within the process's cap.
class SPGRAD_API ThreadLimit {
 public:
  /// `count` is 1 or more.
  [[nodiscard]] explicit ThreadLimit(int count);
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  /// Restores the limit that it found.
  ~ThreadLimit();

 private:
  int previous_;
};

/// Frees the working memory that threads keep between calls, the large blocks that loops have left
/// for reuse, and the cached patterns of sparse sums and products. Returns about how many bytes
/// those held. It may be called at any time: memory that a running op or a tensor is using stays.
/// If a GPU has been used, it waits for the device and empties the pool there too.
SPGRAD_API std::size_t release_scratch();

/// Makes any one allocation above `bytes` a MemoryError, raised before the memory is touched.
/// The default is the memory available to the process.
SPGRAD_API void set_allocation_limit(std::size_t bytes);
/// That limit, in bytes.
SPGRAD_API std::size_t allocation_limit();

/// How this thread's latest sparse × dense product on the CPU ran, such as "tiles, packed". It is
/// empty before the first. The wording is for people, and may change in any release.
SPGRAD_API std::string last_product_strategy();

}  // namespace spgrad
