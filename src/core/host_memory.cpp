#include "src/core/host_memory.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <spgrad/runtime.hpp>

#include "src/core/control_group.hpp"
#include "src/core/fail.hpp"
#include "src/core/fork.hpp"
#include "src/core/recycled_block.hpp"

namespace spgrad {
namespace {

constexpr std::size_t cache_line = 64;

std::size_t available_memory() {
  const auto physical = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  rlimit address_space{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_AS, &address_space);
  return std::min<std::size_t>({physical, detail::memory_quota(), address_space.rlim_cur});
}

constinit std::atomic<std::size_t> chosen_limit = 0;
constinit std::atomic<bool> is_limit_chosen = false;

// Aligns by hand, keeping the distance in the byte before: the aligned allocators are several
// times slower, and split blocks in a way that keeps freed ones from being reused. Only a large
// block, which has a header, has a distance of more than a cache line.
void* try_allocate(std::size_t bytes, bool may_recycle) {
  using namespace detail;
  static_assert(large_header_bytes == cache_line && large_padding == cache_line);
  const bool is_large = bytes >= least_large_bytes;
  auto* block = is_large
                    ? acquire_large_block(bytes, may_recycle)
                    : static_cast<std::byte*>(::operator new(bytes + cache_line, std::nothrow));
  if (block == nullptr) return nullptr;
  const std::size_t skip = (is_large ? large_header_bytes : 0) + cache_line -
                           reinterpret_cast<std::uintptr_t>(block) % cache_line;
  block[skip - 1] = static_cast<std::byte>(skip);
  return block + skip;
}

void* allocate_or_fail(std::size_t bytes, bool may_recycle) {
  if (void* data = try_allocate(bytes, may_recycle)) return data;
  // Without what is kept, and without rounding the size up, there may be enough.
  if (detail::release_recycled_blocks() > 0 || bytes >= detail::least_large_bytes) {
    if (void* data = try_allocate(bytes, false)) return data;
  }
  detail::fail<MemoryError>("out of host memory for {} bytes; free some or use smaller operands",
                            bytes);
}

}  // namespace

void set_allocation_limit(std::size_t bytes) {
  chosen_limit = bytes;
  is_limit_chosen = true;
}

std::size_t allocation_limit() {
  return is_limit_chosen ? chosen_limit.load() : detail::computed_once<available_memory>();
}

namespace detail {

std::size_t checked_bytes(std::size_t count, std::size_t size) {
  const std::size_t limit = std::min<std::size_t>(allocation_limit(), PTRDIFF_MAX);
  std::size_t bytes = 0;
  if (__builtin_mul_overflow(count, size, &bytes) || bytes > limit) {
    fail<MemoryError>(
        "{} elements of {} bytes are above the allocation limit of {} bytes; use smaller operands "
        "or call set_allocation_limit",
        count, size, limit);
  }
  return bytes;
}

void* host_allocate(std::size_t bytes) { return allocate_or_fail(bytes, false); }

void* recycled_allocate(std::size_t bytes) { return allocate_or_fail(bytes, true); }

void host_free(void* data) noexcept {
  if (data == nullptr) return;
  auto* bytes = static_cast<std::byte*>(data);
  const auto skip = static_cast<std::size_t>(bytes[-1]);
  if (skip > cache_line) return release_large_block(bytes - skip);
  ::operator delete(bytes - skip);
}

}  // namespace detail
}  // namespace spgrad
