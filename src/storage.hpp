#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <spgrad/device.hpp>
#include <utility>

#include "src/backend.hpp"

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

  // Inference memory counts no writes.
  bool is_inference() const { return inference_; }
  std::uint64_t version() const { return version_.load(std::memory_order_relaxed); }
  void count_write() {
    if (!inference_) version_.fetch_add(1, std::memory_order_relaxed);
  }

 private:
  Device device_;
  const Backend* owner_ = nullptr;
  std::byte* data_ = nullptr;
  std::size_t bytes_ = 0;
  std::shared_ptr<const void> lender_;
  Kind kind_;
  bool inference_;
  std::atomic<std::uint64_t> version_ = 0;  // atomic, as threads may write disjoint slices
};

}  // namespace spgrad::detail
