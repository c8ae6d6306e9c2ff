// A replacement of the global operator new that counts, and fails on request.
#pragma once

#include <cstddef>
#include <cstdint>

namespace spgrad::test {

/// The library then keeps no large block for reuse.
#if defined(__SANITIZE_ADDRESS__)
inline constexpr bool is_under_asan = true;
#elif defined(__has_feature)
inline constexpr bool is_under_asan = __has_feature(address_sanitizer);
#else
inline constexpr bool is_under_asan = false;
#endif

/// A test's precondition. Disabling the test wouldn't do, as naming its suite enables it again.
inline bool keeps_blocks(unsigned long /*test*/) { return !is_under_asan; }

/// The blocks that the process has from operator new, and has not given back.
std::int64_t live_allocations();
/// Their total size.
std::int64_t live_bytes();

struct Failure {
  std::int64_t at = INT64_MAX;  ///< The allocation that fails, from 0.
  bool lasts = false;           ///< So does each one after it.
};

/// While it lives, it counts this thread's allocations and makes them fail.
class HeapWatch {
 public:
  explicit HeapWatch(Failure failure = {});
  HeapWatch(const HeapWatch&) = delete;
  HeapWatch& operator=(const HeapWatch&) = delete;
  ~HeapWatch();

  /// Those that failed included.
  std::int64_t allocations() const { return allocations_; }
  std::int64_t bytes() const { return bytes_; }
  /// For operator new: counts one more, and says whether it may succeed.
  bool admit(std::size_t bytes);

 private:
  Failure failure_;
  std::int64_t allocations_ = 0;
  std::int64_t bytes_ = 0;
};

}  // namespace spgrad::test
