#include "src/cpu/spmm/row_blocks.hpp"

#include <cstdlib>
#include <numeric>

namespace spgrad::detail::cpu {
namespace {

constexpr std::int64_t work_per_row = 4;
// Blocks hold whole groups of rows where they can, so that their results transpose in full vectors.
constexpr std::int64_t row_group = 8;
constexpr std::int64_t longest_sorted = 32;

// Judged on a sample of the entries.
bool follows_row_above(const CsrView& pattern) {
  constexpr std::int64_t samples = 256;
  std::int64_t near = 0;
  std::int64_t count = 0;
  for (std::int64_t e = 0; e < pattern.nnz; e += pattern.nnz / samples + 1, ++count) {
    const std::int64_t* row =
        std::upper_bound(pattern.offsets, pattern.offsets + pattern.rows, e) - 1;
    if (row == pattern.offsets) continue;
    const std::int32_t* end = pattern.columns + row[0];
    const std::int32_t* above =
        std::lower_bound(pattern.columns + row[-1], end, pattern.columns[e] - 1);
    if (above != end && *above <= pattern.columns[e]) ++near;
  }
  return 3 * near > 2 * count;
}

// A branch predictor learns the lengths of many thousand rows, unless they vary as a graph's do.
bool has_erratic_short_rows(const CsrView& pattern) {
  if (pattern.rows <= 4096 || pattern.nnz >= longest_sorted * pattern.rows) return false;
  if (pattern.rows > 32768) return true;
  std::int64_t jumps = 0;
  for (const std::int64_t* row = pattern.offsets + 1; row < pattern.offsets + pattern.rows; ++row) {
    jumps += std::abs((row[1] - row[0]) - (row[0] - row[-1]));
  }
  return 4 * jumps > 3 * pattern.nnz;
}

}  // namespace

RowBlocks::RowBlocks(const CsrView& pattern)
    : is_local_(follows_row_above(pattern)), has_long_rows_(longest_row(pattern) > max_short_sum) {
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
    first += count;
  }
  if (is_local_) find_supernodes(pattern);
  if (!is_local_ && has_erratic_short_rows(pattern)) sort_by_length(pattern);
}

// A narrow product over short rows loses most of its time to mispredicted ends of rows.
void RowBlocks::sort_by_length(const CsrView& pattern) {
  by_length_.resize(pattern.rows);
  for (std::int64_t index = 0; index < size(); ++index) {
    const RowBlock rows = block(pattern, index);
    const auto length = [&](std::int64_t r) {
      return std::min(rows.offsets[r + 1] - rows.offsets[r], longest_sorted);
    };
    std::array<std::uint8_t, longest_sorted + 1> places{};
    for (std::int64_t r = 0; r < rows.count; ++r) ++places[length(r)];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), std::uint8_t{0});
    for (std::int64_t r = 0; r < rows.count; ++r) {
      by_length_[rows.first_row + places[length(r)]++] = static_cast<std::uint8_t>(r);
    }
  }
}

// The unknowns of one node of a mesh have the same columns. They are kept track of only where that
// saves a third of the loads.
void RowBlocks::find_supernodes(const CsrView& pattern) {
  HostVector<std::uint8_t> supernodes(pattern.rows, 1);
  const auto columns_of = [&](std::int64_t row) {
    return std::span(pattern.columns + pattern.offsets[row],
                     pattern.columns + pattern.offsets[row + 1]);
  };
  std::int64_t loads = 0;
  for (std::int64_t index = 0; index < size(); ++index) {
    const std::int64_t end = first_row_[index + 1];
    for (std::int64_t row = first_row_[index]; row < end; row += supernodes[row]) {
      while (supernodes[row] < RowBlock::max_supernode && row + supernodes[row] < end &&
             std::ranges::equal(columns_of(row), columns_of(row + supernodes[row]))) {
        ++supernodes[row];
      }
      loads += std::ssize(columns_of(row));
    }
  }
  if (3 * loads <= 2 * pattern.nnz) supernodes_ = std::move(supernodes);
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
