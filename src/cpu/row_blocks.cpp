#include "src/cpu/row_blocks.hpp"

#include <array>
#include <numeric>

namespace spgrad::detail::cpu {
namespace {

constexpr std::int64_t work_per_row = 4;
// Blocks hold whole groups of rows where they can, so that their results transpose in full vectors.
constexpr std::int64_t row_group = 8;

// A counting sort by length. Past the last bucket a mispredicted loop end no longer shows, and
// the rows stay in their own order, which is kinder to the cache.
void order_by_length(const std::int64_t* offsets, std::int64_t count, std::uint8_t* order) {
  constexpr std::int64_t buckets = 64;
  const auto bucket = [&](std::int64_t r) {
    return std::min(offsets[r + 1] - offsets[r], buckets - 1);
  };
  std::array<std::int32_t, buckets + 1> next{};
  for (std::int64_t r = 0; r < count; ++r) ++next[bucket(r) + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  for (std::int64_t r = 0; r < count; ++r) order[next[bucket(r)]++] = static_cast<std::uint8_t>(r);
}

}  // namespace

RowBlocks::RowBlocks(const CsrView& pattern) : order_(pattern.rows) {
  // Enough blocks to balance threads, each small enough for its entries to stay in L1.
  const std::int64_t target = std::clamp<std::int64_t>(pattern.nnz / 64, 256, 2048);
  for (std::int64_t first = 0;;) {
    first_row_.push_back(static_cast<std::int32_t>(first));
    work_before_.push_back(pattern.offsets[first] + first * work_per_row);
    if (first == pattern.rows) break;

    const std::int64_t* offsets = pattern.offsets + first;
    const std::int64_t most = std::min(max_rows, pattern.rows - first);
    const auto is_full = [&](std::int64_t count) {
      return offsets[count] - offsets[0] >= (count % row_group == 0 ? target : 16 * target);
    };
    std::int64_t count = 1;
    while (count < most && !is_full(count)) ++count;
    order_by_length(offsets, count, &order_[first]);
    first += count;
  }
}

const RowBlocks& RowBlocks::of(const CsrView& pattern) {
  return static_cast<const RowBlocks&>(
      pattern.plans->cpu.get([&] { return std::make_shared<RowBlocks>(pattern); }));
}

const std::uint8_t* RowBlocks::entry_rows(const CsrView& pattern) const {
  const auto build = [&] {
    auto rows = std::make_shared<HostVector<std::uint8_t>>(pattern.nnz);
    for (std::int64_t index = 0; index < size(); ++index) {
      const RowBlock rows_of = block(pattern, index);
      for (std::int64_t r = 0; r < rows_of.count; ++r) {
        std::fill(rows->data() + rows_of.offsets[r], rows->data() + rows_of.offsets[r + 1], r);
      }
    }
    return rows;
  };
  return entry_rows_.get(build).data();
}

std::int64_t RowBlocks::block_at(std::int64_t work) const {
  const auto after = std::lower_bound(work_before_.begin(), work_before_.end() - 1, work);
  const bool before_is_nearer = after != work_before_.begin() && work - after[-1] < *after - work;
  return after - work_before_.begin() - (before_is_nearer ? 1 : 0);
}

}  // namespace spgrad::detail::cpu
