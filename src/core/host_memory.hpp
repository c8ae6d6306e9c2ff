#pragma once

#include <cstddef>
#include <new>
#include <utility>
#include <vector>

namespace spgrad::detail {

// count × size, or a MemoryError if that is above the allocation limit.
std::size_t checked_bytes(std::size_t count, std::size_t size);

// Aligned to a cache line. Failure is a MemoryError.
void* host_allocate(std::size_t bytes);
void host_free(void* data) noexcept;

// Obeys the allocation limit, and leaves new elements uninitialised unless a value is given.
template <class T>
struct HostAllocator {
  using value_type = T;

  HostAllocator() = default;
  template <class U>
  HostAllocator(const HostAllocator<U>& /*other*/) {}

  T* allocate(std::size_t count) {
    return static_cast<T*>(host_allocate(checked_bytes(count, sizeof(T))));
  }
  void deallocate(T* data, std::size_t /*count*/) noexcept { host_free(data); }

  template <class U, class... Args>
  void construct(U* place, Args&&... args) {
    if constexpr (sizeof...(Args) == 0) {
      ::new (static_cast<void*>(place)) U;
    } else {
      ::new (static_cast<void*>(place)) U(std::forward<Args>(args)...);
    }
  }

  bool operator==(const HostAllocator&) const = default;
};

// For every host array whose size follows the data.
template <class T>
using HostVector = std::vector<T, HostAllocator<T>>;

// Gives back what arrays that have stopped growing hold in reserve.
template <class... T>
void trim(HostVector<T>&... arrays) {
  (arrays.shrink_to_fit(), ...);
}

template <class... T>
std::size_t bytes_of(const HostVector<T>&... arrays) {
  return ((arrays.capacity() * sizeof(T)) + ...);
}

}  // namespace spgrad::detail
