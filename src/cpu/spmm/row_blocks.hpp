#pragma once

#include <cstdint>

#include "src/core/lazy.hpp"
#include "src/cpu/simd/sparse_kernels.hpp"
#include "src/cpu/spmm/pattern_statistics.hpp"
#include "src/cpu/spmm/placed_tiles.hpp"
#include "src/cpu/spmm/row_partition.hpp"

namespace spgrad::detail::cpu {

// The CPU's plan for a pattern; see Note [Plans]. Each method takes that pattern.
class RowBlocks final : public Plan {
 public:
  explicit RowBlocks(const CsrView& pattern);
  // The pattern's cached plan.
  static const RowBlocks& of(const CsrView& pattern);

  const RowPartition& partition() const { return partition_; }
  const PatternStatistics& statistics() const { return statistics_; }

  RowBlock block(const CsrView& pattern, std::int64_t index) const {
    const std::int64_t first = partition_.first_row(index);
    return {first,
            partition_.rows(index),
            pattern.offsets + first,
            pattern.columns,
            pattern.nnz - 1,
            by_length_.empty() ? nullptr : by_length_.data() + first};
  }

  // Whether the sum of any of the block's rows is long; see Note [Long sums].
  bool has_long_rows(std::int64_t index) const { return has_long_rows_[index] != 0; }

  bool has_long_rows() const { return std::ranges::count(has_long_rows_, 1) > 0; }

  // These two are built on first use.
  const PlacedTiles& tiles(const CsrView& pattern) const;
  // For each entry, its row within its block.
  const std::uint8_t* entry_rows(const CsrView& pattern) const;

 private:
  void sort_by_length(const RowBlock& rows);

  RowPartition partition_;
  PatternStatistics statistics_;
  HostVector<std::uint8_t> has_long_rows_;
  HostVector<std::uint8_t> by_length_;  // see RowBlock
  Lazy<PlacedTiles> tiles_;
  Lazy<HostVector<std::uint8_t>> entry_rows_;
};

}  // namespace spgrad::detail::cpu
