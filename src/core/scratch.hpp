#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "src/core/host_memory.hpp"

namespace spgrad::detail {

// Uninitialised working memory for one scope. Each thread keeps a bounded amount between calls,
// so that a warm call neither allocates nor takes a lock.
class Scratch {
 public:
  Scratch(std::int64_t count, std::size_t element_size) {
    if (count > 0) take(checked_bytes(count, element_size));
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (data_ != nullptr) give_back();
  }

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(data_);
  }

 private:
  void take(std::size_t bytes);
  void give_back() noexcept;

  void* data_ = nullptr;
  std::atomic<void*>* slot_ = nullptr;  // where the block is kept afterwards, if anywhere
};

// Frees what every thread keeps and the recycled blocks, and returns its size in bytes.
std::size_t release_all_scratch();

}  // namespace spgrad::detail
