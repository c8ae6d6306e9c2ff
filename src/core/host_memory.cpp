#include "src/core/host_memory.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <spgrad/runtime.hpp>

#include "src/core/control_group.hpp"
#include "src/core/fail.hpp"
#include "src/core/fork.hpp"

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

// Gathers from a large array miss the TLB on every access, and each new page costs a fault.
void prefer_huge_pages([[maybe_unused]] std::byte* data, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  const std::size_t skip = -reinterpret_cast<std::uintptr_t>(data) % huge_page;
  if (bytes < skip + huge_page) return;  // no whole huge page lies inside
  madvise(data + skip, (bytes - skip) / huge_page * huge_page, MADV_HUGEPAGE);
#endif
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

// Aligns by hand, keeping the distance in the byte before: the aligned allocators are several
// times slower, and split blocks in a way that keeps freed ones from being reused.
void* host_allocate(std::size_t bytes) {
  auto* block = static_cast<std::byte*>(::operator new(bytes + cache_line, std::nothrow));
  if (block == nullptr) {
    fail<MemoryError>("out of host memory for {} bytes; free some or use smaller operands", bytes);
  }
  const std::size_t skip = cache_line - reinterpret_cast<std::uintptr_t>(block) % cache_line;
  block[skip - 1] = static_cast<std::byte>(skip);
  prefer_huge_pages(block + skip, bytes);
  return block + skip;
}

void host_free(void* data) noexcept {
  if (data == nullptr) return;
  auto* bytes = static_cast<std::byte*>(data);
  ::operator delete(bytes - static_cast<std::size_t>(bytes[-1]));
}

}  // namespace detail
}  // namespace spgrad
