// Note [Recycled blocks]. malloc gives a large block back to the system when it is freed, so each
// of its pages would fault again in every turn of a loop. A block is therefore kept for the next
// caller if its size had lately been freed before it was asked for. That is so in a loop, but not
// for the temporaries of one expression. The constants in recycled_block.cpp bound what is kept.
#pragma once

#include <cstddef>
#include <memory>

#include "src/core/host_memory.hpp"

namespace spgrad::detail {

// As host_allocate, for memory that a loop may ask for again. Free it with host_free.
void* recycled_allocate(std::size_t bytes);

// Frees the blocks that are being kept, forgets what has been asked for, and returns their bytes.
std::size_t release_recycled_blocks();

// Owns such memory, which is uninitialised and within the allocation limit.
class RecycledBlock {
 public:
  RecycledBlock() = default;
  explicit RecycledBlock(std::size_t bytes)
      : data_(bytes > 0 ? recycled_allocate(checked_bytes(bytes, 1)) : nullptr) {}

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(data_.get());
  }

 private:
  struct Free {
    void operator()(void* data) const { host_free(data); }
  };
  std::unique_ptr<void, Free> data_;
};

// ---- For host_memory.cpp. Every large block passes here, so that kept ones can make way for it.

// glibc trims its heap once 128 KiB are free at the top, which four temporaries of this size reach.
inline constexpr std::size_t least_large_bytes = std::size_t{32} << 10;
// A large block starts with a header, and has this much room to spare for aligning its data.
inline constexpr std::size_t large_header_bytes = 64;
inline constexpr std::size_t large_padding = 64;

// A block for `bytes`, or null if there is no memory.
std::byte* acquire_large_block(std::size_t bytes, bool may_recycle) noexcept;
// It takes a lock only if the block was acquired with `may_recycle`.
void release_large_block(std::byte* start) noexcept;

}  // namespace spgrad::detail
