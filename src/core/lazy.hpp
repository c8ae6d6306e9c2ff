#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "src/core/fork.hpp"
#include "src/core/interface.hpp"

namespace spgrad::detail {

// A value that any number of threads may race to build. One of them builds it; once it is there,
// reading takes no lock. A build that throws leaves it empty for the next caller.
template <class T>
class Lazy {
 public:
  // `build` returns a unique_ptr or shared_ptr to the value.
  template <class Build>
  const T& get(const Build& build) const {
    if (const T* value = ready_.load(std::memory_order_acquire)) return *value;
    const std::lock_guard lock(mutex_);
    if (ready_ == nullptr) {
      // Not assigned, as a fork may have caught another thread halfway through that.
      std::construct_at(&owner_, build());
      ready_ = owner_.get();
    }
    return *owner_;
  }

 private:
  mutable std::atomic<const T*> ready_ = nullptr;
  mutable BuildMutex mutex_;
  mutable std::shared_ptr<const T> owner_;
};

// Note [Plans]. A plan is what a back end derives from indices to run faster. It never depends on
// values, so nothing ever invalidates it, and it holds plain buffers, so it serves every mode.
struct Plan : Interface {};

// A place for each back end's plan, owned by whoever owns the indices.
struct Plans {
  Lazy<Plan> cpu;
  Lazy<Plan> cuda;
};

}  // namespace spgrad::detail
