#include "src/core/recycled_block.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <cstdint>
#include <spgrad/runtime.hpp>

#include "src/core/block_shelf.hpp"
#include "src/core/fork.hpp"

#ifdef __ELF__
// Not null in a process that runs under AddressSanitizer, even if only the host was built with it.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::weak, gnu::visibility("default")]] void* __asan_region_is_poisoned(void*, size_t);
#endif

namespace spgrad::detail {
namespace {

// Idle blocks share the allocation limit over this.
constexpr std::size_t limit_over_budget = 16;
// A loop holds blocks of each of its sizes at once, though it uses them in turn. So it may go above
// the most that has been in use at once, by that over this. Other work may not go above it at all.
constexpr std::size_t peak_over_slack = 4;
// How long a size is remembered, and a block kept. A slower loop hardly notices its page faults.
constexpr std::chrono::seconds patience{10};
// The system may take back the pages of idle blocks beyond this, as an idle process makes no call
// that could drop them. Offering them costs a tenth of a pass over the memory, with huge pages.
constexpr std::size_t firmly_kept_bytes = std::size_t{64} << 20;

// Sizes are rounded up to 8 steps in each octave, so that batches of uneven size share blocks.
struct SizeClass {
  static constexpr int step_bits = 3;
  static constexpr std::size_t count = std::size_t{64} << step_bits;

  explicit SizeClass(std::size_t size) {
    const auto shift = static_cast<std::size_t>(std::bit_width((size - 1) >> (step_bits + 1)));
    const std::size_t steps = (size - 1) >> shift;
    index = (shift << step_bits) + steps;
    bytes = (steps + 1) << shift;
  }

  std::size_t index;
  std::size_t bytes;
};

constinit BlockShelf shelf;                         // under its GlobalLock
constinit std::atomic<std::size_t> idle_bytes = 0;  // the shelf's, for a look without the lock
constinit std::atomic<std::size_t> used_bytes = 0;
constinit std::atomic<std::size_t> peak_used_bytes = 0;
// For each class, the time until which a request counts as a repeat.
constinit std::array<std::atomic<BlockShelf::Time>, SizeClass::count> repeats_until{};

// A block that is used again would hide a use after free.
bool is_under_asan() {
#ifdef __ELF__
  return __asan_region_is_poisoned != nullptr;
#else
  return false;
#endif
}

// For the pages of this size that lie wholly in the block's room.
[[maybe_unused]] void advise(LargeBlock* block, std::size_t page, int advice) {
  std::byte* room = reinterpret_cast<std::byte*>(block) + large_header_bytes + large_padding;
  const std::size_t skip = -reinterpret_cast<std::uintptr_t>(room) % page;
  if (block->capacity < skip + page) return;
  madvise(room + skip, (block->capacity - skip) / page * page, advice);
}

template <class Change>
LargeBlock* change_shelf(const Change& change) {
  const GlobalLock<BlockShelf> lock;
  LargeBlock* removed = change();
  idle_bytes.store(shelf.bytes(), std::memory_order_relaxed);
  return removed;
}

std::size_t free_blocks(LargeBlock* list) {
  std::size_t bytes = 0;
  while (list != nullptr) {
    bytes += list->capacity;
    ::operator delete(std::exchange(list, list->next));
  }
  return bytes;
}

std::size_t trim_shelf(std::size_t budget, BlockShelf::Time now) {
  if (idle_bytes.load(std::memory_order_relaxed) == 0) return 0;
  return free_blocks(change_shelf([&] { return shelf.trim(budget, now); }));
}

// Idle blocks go as far as they would otherwise raise the peak.
void make_room(std::size_t bytes, bool repeats, BlockShelf::Time now) {
  const std::size_t used = used_bytes + bytes;
  const std::size_t peak = std::max<std::size_t>(peak_used_bytes, used);
  trim_shelf(peak - used + (repeats ? peak / peak_over_slack : 0), now);
}

LargeBlock* new_block(std::size_t capacity, bool is_to_be_kept) {
  static_assert(sizeof(LargeBlock) <= large_header_bytes);
  void* memory = ::operator new(large_header_bytes + large_padding + capacity, std::nothrow);
  if (memory == nullptr) return nullptr;
  auto* block = ::new (memory) LargeBlock{capacity, is_to_be_kept};
#ifdef MADV_HUGEPAGE
  // Gathers from a large array miss the TLB on every access, and each new page costs a fault.
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  advise(block, huge_page, MADV_HUGEPAGE);
#endif
  return block;
}

void count_as_used(std::size_t bytes) {
  const std::size_t used = used_bytes += bytes;
  std::size_t peak = peak_used_bytes;
  while (peak < used && !peak_used_bytes.compare_exchange_weak(peak, used)) {
  }
}

std::size_t idle_budget() { return allocation_limit() / limit_over_budget; }

}  // namespace

std::byte* acquire_large_block(std::size_t bytes, bool may_recycle) noexcept {
  const SizeClass size(bytes);
  const BlockShelf::Time now = std::chrono::steady_clock::now();
  LargeBlock* block = nullptr;
  if (may_recycle && idle_bytes.load(std::memory_order_relaxed) > 0) {
    block = change_shelf([&] { return shelf.take(size.bytes); });
  }
  if (block == nullptr) {
    const bool repeats = now < repeats_until[size.index].load(std::memory_order_relaxed);
    const bool keeps = may_recycle && repeats && size.bytes <= idle_budget() && !is_under_asan();
    const std::size_t capacity = keeps ? size.bytes : bytes;
    make_room(capacity, repeats, now);
    block = new_block(capacity, keeps);
  }
  if (block != nullptr) count_as_used(block->capacity);
  return reinterpret_cast<std::byte*>(block);
}

void release_large_block(std::byte* start) noexcept {
  auto* block = std::launder(reinterpret_cast<LargeBlock*>(start));
  const std::size_t bytes = block->capacity;
  const BlockShelf::Time now = std::chrono::steady_clock::now();
  used_bytes -= bytes;
  repeats_until[SizeClass(bytes).index].store(now + patience, std::memory_order_relaxed);
  const std::size_t budget = block->is_to_be_kept ? idle_budget() : 0;
  if (bytes > budget) return ::operator delete(block);

#ifdef MADV_FREE
  if (idle_bytes.load(std::memory_order_relaxed) + bytes > firmly_kept_bytes) {
    advise(block, static_cast<std::size_t>(sysconf(_SC_PAGESIZE)), MADV_FREE);
  }
#endif
  free_blocks(change_shelf([&] {
    LargeBlock* dropped = shelf.trim(budget - bytes, now);
    shelf.put(block, now + patience);
    return dropped;
  }));
}

std::size_t release_recycled_blocks() {
  for (auto& time : repeats_until) time.store({}, std::memory_order_relaxed);
  peak_used_bytes = used_bytes.load();
  return trim_shelf(0, {});
}

}  // namespace spgrad::detail
