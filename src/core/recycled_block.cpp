#include "src/core/recycled_block.hpp"

#include <algorithm>
#include <array>
#include <spgrad/runtime.hpp>

#include "src/core/fork.hpp"
#include "src/core/host_memory.hpp"

namespace spgrad::detail {
namespace {

constexpr std::size_t least_recycled_bytes = std::size_t{4} << 20;

// Use it under its GlobalLock.
class BlockShelf {
 public:
  struct Item {
    void* data = nullptr;
    std::size_t bytes = 0;
  };
  using Items = std::array<Item, 8>;

  // The smallest that is large enough, unless most of it would be wasted.
  Item take(std::size_t bytes) {
    Item* best = nullptr;
    for (Item& item : items_) {
      const bool fits = item.bytes >= bytes && item.bytes / 3 <= bytes;
      if (fits && (best == nullptr || item.bytes < best->bytes)) best = &item;
    }
    return best == nullptr ? Item{} : std::exchange(*best, {});
  }

  // Notes the request, and says whether there has lately been one like it.
  bool recurs(std::size_t bytes) {
    if (std::ranges::count(recent_sizes_, bytes) > 0) return true;
    recent_sizes_[requests_++ % recent_sizes_.size()] = bytes;
    return false;
  }

  // Returns the oldest, which no longer fit.
  Items put(Item newest, std::size_t budget) {
    Items dropped{};
    const Items before = std::exchange(items_, {newest});
    std::size_t count = 1;
    std::size_t total = newest.bytes;
    for (std::size_t i = 0; i < before.size(); ++i) {
      if (before[i].data == nullptr) continue;
      total += before[i].bytes;
      (total <= budget && count < items_.size() ? items_[count++] : dropped[i]) = before[i];
    }
    return dropped;
  }

  Items take_all() { return std::exchange(items_, {}); }

 private:
  Items items_{};  // the newest first
  std::array<std::size_t, 32> recent_sizes_{};
  std::size_t requests_ = 0;
};

constinit BlockShelf shelf;

template <class Use>
auto with_shelf(const Use& use) {
  const GlobalLock<BlockShelf> lock;
  return use();
}

std::size_t free_items(const BlockShelf::Items& items) {
  std::size_t bytes = 0;
  for (const BlockShelf::Item& item : items) {
    host_free(item.data);
    bytes += item.bytes;
  }
  return bytes;
}

}  // namespace

RecycledBlock::RecycledBlock(std::size_t bytes) {
  if (checked_bytes(bytes, 1) >= least_recycled_bytes) {
    const BlockShelf::Item item = with_shelf([&] { return shelf.take(bytes); });
    data_ = item.data;
    kept_bytes_ = item.bytes;
    if (data_ != nullptr) return;
    if (with_shelf([&] { return shelf.recurs(bytes); })) {
      kept_bytes_ = bytes;
    } else {
      release_recycled_blocks();  // they are of other work, and would add to this one's peak
    }
  }
  if (bytes > 0) data_ = host_allocate(bytes);
}

RecycledBlock::~RecycledBlock() {
  const std::size_t budget = kept_bytes_ == 0 ? 0 : allocation_limit() / 16;
  if (kept_bytes_ == 0 || kept_bytes_ > budget) {
    host_free(data_);
  } else {
    free_items(with_shelf([&] { return shelf.put({data_, kept_bytes_}, budget); }));
  }
}

std::size_t release_recycled_blocks() {
  return free_items(with_shelf([] { return shelf.take_all(); }));
}

}  // namespace spgrad::detail
