#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "src/host_memory.hpp"
#include "src/view.hpp"

namespace spgrad::detail::cpu {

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

// Frees what every thread keeps, and returns its size in bytes.
std::size_t release_all_scratch();

// Row-major matrices of the given dtype in scratch memory, shaped like others.
class Staged {
 public:
  // With `needed` false it holds nothing, and stands for `like` itself.
  Staged(const Matrices& like, DType dtype, bool needed = true);

  // Copies from the matrices that it is shaped like, or to them.
  const Matrices& load() const;
  void store() const;
  const Matrices& matrices() const { return staged_; }

 private:
  Matrices original_;
  Matrices staged_;
  Scratch memory_;
};

}  // namespace spgrad::detail::cpu
