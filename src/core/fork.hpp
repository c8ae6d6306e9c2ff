// Note [Fork]. The child of a fork has one thread, and inherits every lock as it was. So the
// library has only two kinds, both here, and no function-local static that needs a guard. The
// CUDA back end is exempt, as CUDA itself doesn't work in such a child.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <mutex>

namespace spgrad::detail {

// The process's one mutex for `Tag`. A fork waits for it, so that the child finds the guarded data
// whole. Hold it briefly, and take no other lock meanwhile: freeing a tensor may take one.
template <class Tag>
class GlobalLock {
 public:
  GlobalLock() {
    static_cast<void>(registered_);
    lock();
  }
  GlobalLock(const GlobalLock&) = delete;
  GlobalLock& operator=(const GlobalLock&) = delete;
  ~GlobalLock() { unlock(); }

 private:
  static void lock() { mutex_.lock(); }
  static void unlock() { mutex_.unlock(); }

  static inline constinit std::mutex mutex_{};
  static inline const int registered_ = pthread_atfork(lock, unlock, unlock);
};

// For work that is long, and that publishes its result in one last step. A fork doesn't wait for
// it. In the child the lock is free again, and the work starts over.
class BuildMutex {
 public:
  void lock();
  void unlock();

 private:
  std::atomic<std::uint32_t> holder_ = 0;  // the generation of the process that holds it
};

// While one lives, a fork waits. For calls into a library that takes a lock of its own, as libzip
// takes the time zone's. Take no lock of ours meanwhile.
class ForkDelay {
 public:
  ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
  ~ForkDelay();
};

// What `compute` returned when it was first asked for.
template <auto compute>
const auto& computed_once() {
  static constinit decltype(compute()) value{};
  static constinit std::atomic<bool> ready = false;
  static constinit BuildMutex mutex;
  if (ready.load(std::memory_order_acquire)) return value;
  const std::lock_guard lock(mutex);
  if (!ready) value = compute();
  ready = true;
  return value;
}

}  // namespace spgrad::detail
