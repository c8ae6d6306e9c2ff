#include "src/cpu/spmm/row_blocks.hpp"

#include <cstdlib>
#include <numeric>

namespace spgrad::detail::cpu {
namespace {

// Blocks hold whole groups of rows where they can, so that their results transpose in full vectors.
constexpr std::int64_t row_group = 8;
constexpr std::int64_t longest_sorted = 32;

// Enough blocks to balance threads, each small enough for its entries to stay in L1.
std::int64_t entries_per_block(const CsrView& pattern) {
  return std::clamp<std::int64_t>(pattern.nnz / 32, 512, 4096);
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
    : partition_(pattern, entries_per_block(pattern), row_group),
      statistics_(sample_statistics(pattern)),
      has_long_rows_(partition_.size(), 0) {
  if (!statistics_.is_local && has_erratic_short_rows(pattern)) by_length_.resize(pattern.rows);
  for (std::int64_t index = 0; index < partition_.size(); ++index) {
    const RowBlock rows = block(pattern, index);
    if (!by_length_.empty()) sort_by_length(rows);
    if (rows.entries() <= max_short_sum) continue;
    const CsrView part{rows.count, pattern.cols, rows.entries(), rows.offsets, nullptr, nullptr};
    has_long_rows_[index] = longest_row(part) > max_short_sum ? 1 : 0;
  }
}

// A narrow product over short rows loses most of its time to mispredicted ends of rows.
void RowBlocks::sort_by_length(const RowBlock& rows) {
  const auto length = [&](std::int64_t r) {
    return std::min(rows.offsets[r + 1] - rows.offsets[r], longest_sorted);
  };
  std::array<std::uint8_t, longest_sorted + 1> places{};
  for (std::int64_t r = 0; r < rows.count; ++r) ++places[length(r)];
  std::exclusive_scan(places.begin(), places.end(), places.begin(), std::uint8_t{0});
  std::uint8_t* order = by_length_.data() + rows.first_row;
  for (std::int64_t r = 0; r < rows.count; ++r)
    order[places[length(r)]++] = static_cast<std::uint8_t>(r);
}

const RowBlocks& RowBlocks::of(const CsrView& pattern) {
  return static_cast<const RowBlocks&>(
      pattern.plans->cpu.get([&] { return std::make_shared<RowBlocks>(pattern); }));
}

const PlacedTiles& RowBlocks::tiles(const CsrView& pattern) const {
  return tiles_.get([&] { return std::make_shared<PlacedTiles>(pattern, partition_); });
}

const std::uint8_t* RowBlocks::entry_rows(const CsrView& pattern) const {
  const auto build = [&] {
    auto rows = std::make_shared<HostVector<std::uint8_t>>(pattern.nnz);
    partition_.for_each_block(1, 1, [&](std::int64_t /*pass*/, std::int64_t index) {
      const RowBlock rows_of = block(pattern, index);
      for (std::int64_t r = 0; r < rows_of.count; ++r) {
        std::fill(rows->data() + rows_of.offsets[r], rows->data() + rows_of.offsets[r + 1], r);
      }
    });
    return rows;
  };
  return entry_rows_.get(build).data();
}

}  // namespace spgrad::detail::cpu
