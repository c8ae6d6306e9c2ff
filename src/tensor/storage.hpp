#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <spgrad/device.hpp>
#include <utility>

#include "src/backend/backend.hpp"
#include "src/core/fork.hpp"

namespace spgrad::detail {

// A block of memory, and what every alias of it must agree on.
class Storage {
 public:
  enum class Kind { owned, borrowed, borrowed_read_only };

  Storage(Device device, std::size_t bytes, bool inference)
      : device_(device),
        owner_(&backend_for(device)),
        data_(owner_->allocate(bytes)),
        bytes_(bytes),
        kind_(Kind::owned),
        inference_(inference) {}

  // The caller's memory, and whatever keeps it alive.
  Storage(Device device, Kind kind, bool inference, std::shared_ptr<const void> lender = {})
      : device_(device), lender_(std::move(lender)), kind_(kind), inference_(inference) {}

  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage() {
    if (owner_ != nullptr) owner_->release(data_);
  }

  Device device() const { return device_; }
  Kind kind() const { return kind_; }
  // Null and 0 for borrowed memory.
  std::byte* data() const { return data_; }
  std::size_t bytes() const { return bytes_; }

  bool is_inference() const { return inference_; }

  // The writes so far. Inference memory counts only those that someone watches for.
  std::uint64_t version() const { return version_.load(std::memory_order_relaxed); }
  void count_write() {
    if (!inference_ || is_watched()) version_.fetch_add(1, std::memory_order_relaxed);
  }

  // Note [Unseen writes]. Whoever relies on the contents calls `watch`, and later compares its
  // result with `current_version`. Other code that has been lent the memory writes without
  // counting, so if anyone is watching when a loan begins, a hash of the contents stands in for
  // the count. During a loan nobody can start to watch, and must copy instead.
  std::uint64_t watch() {
    const std::uint64_t now = current_version();
    watched_version_.store(now, std::memory_order_relaxed);
    return now;
  }
  bool is_hashed() const { return hashed_version_.load(std::memory_order_acquire) == version(); }
  std::uint64_t current_version() {
    if (is_hashed()) compare_hash();
    return version();
  }
  bool can_be_watched() const { return kind_ == Kind::owned && loans_ == 0; }

  // The loan lasts as long as the result, which keeps the memory alive.
  static std::shared_ptr<const void> lend(const std::shared_ptr<Storage>& storage);

 private:
  static constexpr std::uint64_t never = UINT64_MAX;

  bool is_watched() const { return watched_version_.load(std::memory_order_relaxed) == version(); }
  std::uint64_t hash_contents() const;
  void compare_hash();

  Device device_;
  const Backend* owner_ = nullptr;
  std::byte* data_ = nullptr;
  std::size_t bytes_ = 0;
  std::shared_ptr<const void> lender_;
  Kind kind_;
  bool inference_;
  std::atomic<std::uint64_t> version_ = 0;  // atomic, as threads may write disjoint slices
  std::atomic<std::uint64_t> watched_version_ = never;
  std::atomic<std::uint64_t> hashed_version_ = never;
  std::uint64_t hash_ = 0;
  std::atomic<int> loans_ = 0;
  BuildMutex hash_mutex_;
};

}  // namespace spgrad::detail
