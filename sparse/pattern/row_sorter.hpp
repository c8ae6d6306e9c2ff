// Sorts rows by column. A comparison sort would spend most of its time on mispredicted branches.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <utility>

#include "src/core/host_memory.hpp"

namespace spgrad::detail {

// A row's columns, which are distinct, and what goes with each.
template <class I>
struct SparseRow {
  std::int32_t* columns;
  I* entries;
  std::int64_t length;
};

// Short rows are sorted at once. The others wait, and are then sorted together.
template <class I>
class RowSorter {
 public:
  static constexpr int slack = 8;

  // Every column is below `cols`.
  explicit RowSorter(std::int64_t cols) : column_bits_(bits_of(cols - 1)) {}

  // Where to list the next row. The `slack` elements after it may be written too.
  SparseRow<I> room(std::int64_t length) {
    if (std::ssize(columns_) < waiting_ + length + slack) {
      columns_.resize(2 * (waiting_ + length) + slack, 0);
      entries_.resize(columns_.size(), 0);
    }
    return {columns_.data() + waiting_, entries_.data() + waiting_, length};
  }

  // Takes that row. It is in `out` by the time that `flush` returns.
  void sort_into(SparseRow<I> out) {
    if (out.length <= max_ranked_length) return rank_sort(out);
    targets_.push_back(out);
    waiting_ += out.length;
    if (waiting_ >= batch_entries) flush();
  }

  // A radix sort of all waiting entries by column, which then go back to their rows in that order.
  void flush() {
    if (waiting_ == 0) return;
    items_.resize(waiting_);
    spare_.resize(waiting_);
    for (std::int64_t row = 0, i = 0; row < std::ssize(targets_); ++row) {
      for (const std::int64_t end = i + std::exchange(targets_[row].length, 0); i < end; ++i)
        items_[i] = {columns_[i], static_cast<std::int32_t>(row), entries_[i]};
    }
    const int widest_digit = std::min(bits_of(waiting_), max_digit_bits);
    const int passes = (column_bits_ + widest_digit - 1) / widest_digit;
    const int digit_bits = (column_bits_ + passes - 1) / passes;
    for (int pass = 0; pass < passes; ++pass) sort_by_digit(pass * digit_bits, digit_bits);

    for (const Item& item : items_) {
      SparseRow<I>& out = targets_[item.row];
      out.columns[out.length] = item.column;
      out.entries[out.length++] = item.entry;
    }
    targets_.clear();
    waiting_ = 0;
  }

 private:
  static constexpr std::int64_t max_ranked_length = 24;  // where both sorts take about as long
  static constexpr std::int64_t batch_entries = 8192;    // which stay in L2
  static constexpr int max_digit_bits = 13;

  struct Item {
    std::int32_t column, row;
    I entry;
  };

  static int bits_of(std::int64_t x) {
    return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(x)));
  }

  // An entry's place is the number of smaller columns. Eight entries count them at once.
  void rank_sort(SparseRow<I> out) const {
    using Quad = std::int32_t __attribute__((vector_size(16)));  // every processor has these
    const std::int32_t* const columns = columns_.data() + waiting_;
    const I* const entries = entries_.data() + waiting_;
    for (std::int64_t first = 0; first < out.length; first += slack) {
      Quad own[2];
      static_assert(sizeof own == slack * sizeof *columns);
      std::memcpy(own, columns + first, sizeof own);
      Quad low{};
      Quad high{};
      for (std::int64_t i = 0; i < out.length; ++i) {
        low -= columns[i] < own[0];  // true is -1
        high -= columns[i] < own[1];
      }
      const std::array ranks{low[0], low[1], low[2], low[3], high[0], high[1], high[2], high[3]};
      for (std::int64_t j = 0; j < std::min<std::int64_t>(slack, out.length - first); ++j) {
        out.columns[ranks[j]] = columns[first + j];
        out.entries[ranks[j]] = entries[first + j];
      }
    }
  }

  void sort_by_digit(int shift, int bits) {
    starts_.assign(std::size_t{1} << bits, 0);
    const auto start_of = [=, starts = starts_.data()](const Item& item) -> std::uint32_t& {
      return starts[item.column >> shift & ((1 << bits) - 1)];
    };
    for (const Item& item : items_) ++start_of(item);
    std::exclusive_scan(starts_.begin(), starts_.end(), starts_.begin(), 0U);
    for (const Item& item : items_) spare_[start_of(item)++] = item;
    items_.swap(spare_);
  }

  int column_bits_;
  std::int64_t waiting_ = 0;  // entries, at the front of the next two
  HostVector<std::int32_t> columns_;
  HostVector<I> entries_;
  HostVector<SparseRow<I>> targets_;
  HostVector<Item> items_, spare_;
  HostVector<std::uint32_t> starts_;
};

}  // namespace spgrad::detail
