#include "src/host_memory.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <fstream>
#include <spgrad/runtime.hpp>
#include <string>

#include "src/error.hpp"

namespace spgrad {
namespace {

constexpr std::size_t cache_line = 64;

// The tightest limit of the process's control group and of those above it.
std::size_t control_group_limit() {
  std::size_t limit = SIZE_MAX;
  const auto read = [&](const std::string& path) {
    std::size_t bytes = 0;
    if (std::ifstream(path) >> bytes) limit = std::min(limit, bytes);
  };
  read("/sys/fs/cgroup/memory/memory.limit_in_bytes");
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::")) continue;
    for (std::string group = line.substr(3) + "/"; !group.empty(); group.pop_back()) {
      if (group.back() == '/') read("/sys/fs/cgroup" + group + "memory.max");
    }
  }
  return limit;
}

std::size_t available_memory() {
  const auto physical = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  rlimit address_space{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_AS, &address_space);
  return std::min<std::size_t>({physical, control_group_limit(), address_space.rlim_cur});
}

std::atomic<std::size_t>& current_limit() {
  static std::atomic<std::size_t> limit = available_memory();
  return limit;
}

// Gathers from a large array miss the TLB on every access, and each new page costs a fault.
void prefer_huge_pages([[maybe_unused]] std::byte* data, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  if (bytes < 2 * huge_page) return;
  const std::size_t skip = -reinterpret_cast<std::uintptr_t>(data) % huge_page;
  madvise(data + skip, (bytes - skip) / huge_page * huge_page, MADV_HUGEPAGE);
#endif
}

}  // namespace

void set_allocation_limit(std::size_t bytes) { current_limit() = bytes; }
std::size_t allocation_limit() { return current_limit().load(std::memory_order_relaxed); }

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
