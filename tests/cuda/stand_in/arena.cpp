#include "cuda/stand_in/arena.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <memory>
#include <system_error>
#include <vector>

#include "cuda/stand_in/rules.hpp"

namespace spgrad::stand_in::arena {
namespace {

// mprotect costs by the page, and runs twice for every wait; so blocks share huge pages.
constexpr std::size_t huge_page = std::size_t{2} << 20;

struct Region {
  std::byte* begin;
  std::size_t size;
  std::size_t used = 0;
};

struct Arena {
  std::map<const void*, Region, std::greater<>> regions;
  Region* filling = nullptr;
  std::vector<const Region*> exposed;
  std::map<std::size_t, std::vector<std::byte*>> spare_by_size;
};

void protect(const Region& region, int access) {
  if (mprotect(region.begin, region.size, access) != 0) {
    throw std::system_error(errno, std::generic_category(), "mprotect");
  }
}

Region& map_region(std::size_t size) {
  std::size_t mapped = size + huge_page;
  void* begin = mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (begin == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  std::align(huge_page, size, begin, mapped);
  madvise(begin, size, MADV_HUGEPAGE);  // only for speed, so it may fail
  return global<Arena>().regions[begin] = {static_cast<std::byte*>(begin), size};
}

const Region* region_of(const void* address) {
  const auto& regions = global<Arena>().regions;
  const auto found = regions.lower_bound(address);
  if (found == regions.end()) return nullptr;
  const Region& region = found->second;
  return std::less<const void*>()(address, region.begin + region.size) ? &region : nullptr;
}

}  // namespace

std::byte* take(std::size_t size) {
  Arena& arena = global<Arena>();
  if (auto& spare = arena.spare_by_size[size]; !spare.empty()) {
    std::byte* block = spare.back();
    spare.pop_back();
    return block;
  }
  if (size >= huge_page) return map_region(size).begin;
  if (arena.filling == nullptr || arena.filling->used + size > huge_page) {
    arena.filling = &map_region(huge_page);
  }
  std::byte* block = arena.filling->begin + arena.filling->used;
  arena.filling->used += size;
  return block;
}

void give_back(std::byte* block, std::size_t size) {
  global<Arena>().spare_by_size[size].push_back(block);
}

bool contains(const void* address) { return region_of(address) != nullptr; }

void expose(const std::byte* block) {
  auto& exposed = global<Arena>().exposed;
  const Region* region = region_of(block);
  if (std::find(exposed.begin(), exposed.end(), region) != exposed.end()) return;
  protect(*region, PROT_READ | PROT_WRITE);
  exposed.push_back(region);
}

void seal() {
  auto& exposed = global<Arena>().exposed;
  for (const Region* region : exposed) protect(*region, PROT_NONE);
  exposed.clear();
}

}  // namespace spgrad::stand_in::arena
