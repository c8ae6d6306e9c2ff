#pragma once

#include <cstddef>
#include <utility>

namespace spgrad::detail {

// Uninitialised memory that may be too large for malloc to keep, so that each of its pages would
// fault anew in every turn of a loop. Once a size has been asked for twice, the process keeps such
// blocks for the next caller, within a sixteenth of the allocation limit.
class RecycledBlock {
 public:
  RecycledBlock() = default;
  explicit RecycledBlock(std::size_t bytes);
  RecycledBlock(RecycledBlock&& other) noexcept { *this = std::move(other); }
  RecycledBlock& operator=(RecycledBlock&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(kept_bytes_, other.kept_bytes_);
    return *this;
  }
  ~RecycledBlock();

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(data_);
  }

 private:
  void* data_ = nullptr;
  std::size_t kept_bytes_ = 0;  // its size, if it is to be kept
};

// Frees the blocks that are being kept, and returns their size in bytes.
std::size_t release_recycled_blocks();

}  // namespace spgrad::detail
