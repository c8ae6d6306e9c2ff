#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "src/core/host_memory.hpp"

namespace spgrad::detail::multigrid {

// Note [Batches]. Many processors make a load wait until the addresses of all earlier stores are
// known, so a loop that adds to scattered sums runs one element at a time. The columns of a row
// differ, so four of them can be read before any is written, which is about three times as fast.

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
    // The same for different indices; see Note [Batches].
    template <std::size_t Count>
    void insert(const std::array<std::int32_t, Count>& indices) {
      std::array<bool, Count> is_new{};
      for (std::size_t i = 0; i < Count; ++i) is_new[i] = marks_[indices[i]] != mark_;
      for (std::size_t i = 0; i < Count; ++i) {
        *end_ = indices[i];
        end_ += is_new[i] ? 1 : 0;
        marks_[indices[i]] = mark_;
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
