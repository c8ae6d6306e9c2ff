#include "src/core/scratch.hpp"

#include <pthread.h>

#include <array>
#include <memory>
#include <optional>
#include <utility>

#include "src/core/fork.hpp"
#include "src/core/host_memory.hpp"
#include "src/core/recycled_block.hpp"

namespace spgrad::detail {
namespace {

constexpr std::size_t max_kept_bytes = std::size_t{16} << 20;
constexpr std::size_t header_bytes = 64;  // holds the block's size, and keeps the alignment

std::size_t& capacity(void* block) { return *static_cast<std::size_t*>(block); }

// Scratch nests, so the block at each depth serves the same purpose from call to call. A block that
// is in use is out of its slot, so another thread may empty the slots at any time.
class ScratchPool {
 public:
  ScratchPool() {
    const GlobalLock<ScratchPool> lock;
    next_ = std::exchange(first_, this);
  }
  ScratchPool(const ScratchPool&) = delete;
  ScratchPool& operator=(const ScratchPool&) = delete;
  ~ScratchPool() {
    own_ = nullptr;
    const GlobalLock<ScratchPool> lock;
    ScratchPool** link = &first_;
    while (*link != this) link = &(*link)->next_;
    *link = next_;
    empty();
  }

  // The thread's, or null if it can't have one. A key frees it, since a host may call an op from a
  // key's destructor, which runs after those of thread_local objects.
  static ScratchPool* own() {
    if (own_ != nullptr) return own_;
    const std::optional<pthread_key_t> key = computed_once<make_key>();
    auto pool = std::make_unique<ScratchPool>();
    if (key && pthread_setspecific(*key, pool.get()) == 0) own_ = pool.release();
    return own_;
  }

  static std::size_t empty_all() {
    const GlobalLock<ScratchPool> lock;
    std::size_t bytes = 0;
    for (ScratchPool* pool = first_; pool != nullptr; pool = pool->next_) bytes += pool->empty();
    return bytes;
  }

  // The slot for the next depth, if there is one; `pop` must then follow.
  std::atomic<void*>* push() { return depth_ < slots_.size() ? &slots_[depth_++] : nullptr; }
  void pop() { --depth_; }

 private:
  static std::optional<pthread_key_t> make_key() {
    pthread_key_t key{};
    const auto destroy = [](void* pool) { delete static_cast<ScratchPool*>(pool); };
    return pthread_key_create(&key, destroy) == 0 ? std::optional(key) : std::nullopt;
  }

  std::size_t empty() {
    std::size_t bytes = 0;
    for (auto& slot : slots_) {
      void* block = slot.exchange(nullptr, std::memory_order_acquire);
      if (block != nullptr) bytes += capacity(block);
      host_free(block);
    }
    return bytes;
  }

  static inline constinit ScratchPool* first_ = nullptr;
  static inline thread_local constinit ScratchPool* own_ = nullptr;

  ScratchPool* next_;
  std::array<std::atomic<void*>, 12> slots_{};
  std::size_t depth_ = 0;
};

}  // namespace

void Scratch::take(std::size_t bytes) {
  ScratchPool* pool = bytes <= max_kept_bytes ? ScratchPool::own() : nullptr;
  std::atomic<void*>* slot = pool != nullptr ? pool->push() : nullptr;
  void* block = slot != nullptr ? slot->exchange(nullptr, std::memory_order_relaxed) : nullptr;
  if (block == nullptr || capacity(block) < bytes) {
    host_free(block);
    try {
      // A pool frees its blocks under a lock, which a recycled block can't be.
      block = (slot != nullptr ? host_allocate : recycled_allocate)(header_bytes + bytes);
    } catch (...) {
      if (slot != nullptr) pool->pop();
      throw;
    }
    capacity(block) = bytes;
  }
  slot_ = slot;
  data_ = static_cast<std::byte*>(block) + header_bytes;
}

void Scratch::give_back() noexcept {
  void* block = static_cast<std::byte*>(data_) - header_bytes;
  if (slot_ == nullptr) return host_free(block);
  slot_->store(block, std::memory_order_release);
  ScratchPool::own()->pop();
}

std::size_t release_all_scratch() { return ScratchPool::empty_all() + release_recycled_blocks(); }

}  // namespace spgrad::detail
