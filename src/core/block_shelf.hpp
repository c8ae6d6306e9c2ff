#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>

namespace spgrad::detail {

// The header of a large block of host memory.
struct LargeBlock {
  std::size_t capacity;
  bool is_to_be_kept;
  LargeBlock* next = nullptr;  // among those that a shelf has dropped together
};

// Idle blocks, the oldest first. It neither allocates nor frees, so it can be used under a lock.
class BlockShelf {
 public:
  using Time = std::chrono::steady_clock::time_point;
  static constexpr std::size_t max_count = 2048;

  std::size_t bytes() const { return bytes_; }

  // The smallest block that has room for `bytes`, unless a third of it would be wasted. Of equals
  // it takes the newest, which may still be in the cache.
  LargeBlock* take(std::size_t bytes) {
    Item* best = nullptr;
    for (std::size_t i = count_; i-- > 0;) {
      Item& item = items_[i];
      if (item.capacity < bytes || item.capacity - bytes > bytes / 2) continue;
      if (best == nullptr || item.capacity < best->capacity) best = &item;
      if (item.capacity == bytes) break;
    }
    if (best == nullptr) return nullptr;
    LargeBlock* block = best->block;
    bytes_ -= best->capacity;
    std::move(best + 1, items_.data() + count_--, best);
    return block;
  }

  // There is always room for one after `trim`.
  void put(LargeBlock* block, Time expiry) {
    items_[count_++] = {block, block->capacity, expiry};
    bytes_ += block->capacity;
  }

  // Drops the blocks that have expired, and then the oldest until the rest are within `budget`.
  // Returns them as a list.
  [[nodiscard]] LargeBlock* trim(std::size_t budget, Time now) {
    LargeBlock* dropped = nullptr;
    std::size_t first = 0;
    for (; first < count_; ++first) {
      const Item& item = items_[first];
      if (bytes_ <= budget && now < item.expiry && count_ - first < max_count) break;
      bytes_ -= item.capacity;
      item.block->next = dropped;
      dropped = item.block;
    }
    if (first > 0) std::move(items_.data() + first, items_.data() + count_, items_.data());
    count_ -= first;
    return dropped;
  }

 private:
  struct Item {
    LargeBlock* block = nullptr;
    std::size_t capacity = 0;  // again, as a search would otherwise miss the cache at each block
    Time expiry{};
  };

  std::array<Item, max_count> items_{};
  std::size_t count_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace spgrad::detail
