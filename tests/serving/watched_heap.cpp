#include "watched_heap.hpp"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace spgrad::test {
namespace {

constinit std::atomic<std::int64_t> live = 0;
constinit std::atomic<std::size_t> live_size = 0;
thread_local constinit HeapWatch* watch = nullptr;

constexpr std::align_val_t usual_alignment{alignof(std::max_align_t)};

void* try_allocate(std::size_t bytes, std::align_val_t alignment = usual_alignment) noexcept {
  if (watch != nullptr && !watch->admit(bytes)) return nullptr;
  void* block = nullptr;
  const auto boundary = static_cast<std::size_t>(std::max(alignment, usual_alignment));
  if (posix_memalign(&block, boundary, std::max<std::size_t>(bytes, 1)) != 0) return nullptr;
  ++live;
  live_size += malloc_usable_size(block);
  return block;
}

void* allocate(std::size_t bytes, std::align_val_t alignment = usual_alignment) {
  if (void* block = try_allocate(bytes, alignment)) return block;
  throw std::bad_alloc();
}

void release(void* block) noexcept {
  if (block != nullptr) --live;
  live_size -= malloc_usable_size(block);
  std::free(block);
}

}  // namespace

std::int64_t live_allocations() { return live; }
std::int64_t live_bytes() { return static_cast<std::int64_t>(live_size); }

HeapWatch::HeapWatch(Failure failure) : failure_(failure) { watch = this; }
HeapWatch::~HeapWatch() { watch = nullptr; }

bool HeapWatch::admit(std::size_t bytes) {
  bytes_ += static_cast<std::int64_t>(bytes);
  const std::int64_t index = allocations_++;
  return failure_.lasts ? index < failure_.at : index != failure_.at;
}

}  // namespace spgrad::test

using spgrad::test::allocate;
using spgrad::test::release;
using spgrad::test::try_allocate;
using Alignment = std::align_val_t;
using NoThrow = const std::nothrow_t&;

// Every form, as a sanitizer's own don't forward to one another.
void* operator new(std::size_t n) { return allocate(n); }
void* operator new[](std::size_t n) { return allocate(n); }
void* operator new(std::size_t n, Alignment a) { return allocate(n, a); }
void* operator new[](std::size_t n, Alignment a) { return allocate(n, a); }
void* operator new(std::size_t n, NoThrow) noexcept { return try_allocate(n); }
void* operator new[](std::size_t n, NoThrow) noexcept { return try_allocate(n); }
void* operator new(std::size_t n, Alignment a, NoThrow) noexcept { return try_allocate(n, a); }
void* operator new[](std::size_t n, Alignment a, NoThrow) noexcept { return try_allocate(n, a); }

void operator delete(void* p) noexcept { release(p); }
void operator delete[](void* p) noexcept { release(p); }
void operator delete(void* p, std::size_t) noexcept { release(p); }
void operator delete[](void* p, std::size_t) noexcept { release(p); }
void operator delete(void* p, Alignment) noexcept { release(p); }
void operator delete[](void* p, Alignment) noexcept { release(p); }
void operator delete(void* p, std::size_t, Alignment) noexcept { release(p); }
void operator delete[](void* p, std::size_t, Alignment) noexcept { release(p); }
void operator delete(void* p, NoThrow) noexcept { release(p); }
void operator delete[](void* p, NoThrow) noexcept { release(p); }
void operator delete(void* p, Alignment, NoThrow) noexcept { release(p); }
void operator delete[](void* p, Alignment, NoThrow) noexcept { release(p); }
