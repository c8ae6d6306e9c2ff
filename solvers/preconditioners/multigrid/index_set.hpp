#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <span>
#include <utility>

#include "src/core/host_memory.hpp"

namespace spgrad::detail::multigrid {

// Note [Batches]. Many processors make a load wait until the addresses of all earlier stores are
// known, so a loop that adds to scattered sums runs one element at a time. So the indices of a
// batch are all read before any sum is written, and the list, whose end depends on the marks, is
// written last.

// Keeps the compiler from moving a batch's loads among its stores.
inline void keep_order() { std::atomic_signal_fence(std::memory_order_seq_cst); }

// The columns that one row of a sparse product has touched, in the order in which it did.
class IndexSet {
 public:
  // Takes the indices of one row. It is a local, so that its count stays in a register.
  class Collector {
   public:
    void insert(std::int32_t index) {
      *end_ = index;  // kept only if it is new, without a branch
      end_ += marks_[index] != mark_ ? 1 : 0;
      marks_[index] = mark_;
    }
    // The same for several; see Note [Batches].
    template <std::size_t Count>
    [[gnu::always_inline]] void insert(const std::array<std::int64_t, Count>& indices) {
      std::array<std::int32_t, Count> earlier{};
#pragma GCC unroll 8
      for (std::size_t i = 0; i < Count; ++i) earlier[i] = std::exchange(marks_[indices[i]], mark_);
#pragma GCC unroll 8
      for (std::size_t i = 0; i < Count; ++i) {
        *end_ = static_cast<std::int32_t>(indices[i]);
        end_ += earlier[i] != mark_ ? 1 : 0;
      }
    }
    // Keeps an index out of the list.
    void ignore(std::int32_t index) { marks_[index] = mark_; }
    std::span<std::int32_t> indices() const { return {begin_, end_}; }

   private:
    friend class IndexSet;
    explicit Collector(IndexSet& set)
        : marks_(set.marks_.data()), mark_(++set.mark_), begin_(set.list_.data()), end_(begin_) {}

    std::int32_t* marks_;
    std::int32_t mark_;
    std::int32_t *begin_, *end_;
  };

  explicit IndexSet(std::int64_t range) : marks_(range, 0), list_(range + 1) {}

  // Empties the set.
  Collector start() { return Collector(*this); }

 private:
  HostVector<std::int32_t> marks_, list_;
  std::int32_t mark_ = 0;
};

}  // namespace spgrad::detail::multigrid
