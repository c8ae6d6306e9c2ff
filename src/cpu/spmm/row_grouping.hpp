#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "src/core/function_ref.hpp"
#include "src/cpu/spmm/row_partition.hpp"
#include "src/cpu/spmm/tile_builder.hpp"

namespace spgrad::detail::cpu {

// Chooses which rows of a block make a tile. Greedily, each row is joined by those that share the
// most columns with the tile so far. Rows that share few go with others of like length.
class RowGrouping {
 public:
  using AddTile = FunctionRef<void(std::span<const RowPiece> pieces, bool share_columns)>;

  explicit RowGrouping(const CsrView& pattern);

  // Calls add_tile until it has had each of `pieces`, which are of different rows.
  void group(std::span<const RowPiece> pieces, AddTile add_tile);
  // The same by length alone. Tiles that follow each other then have loops of the same lengths.
  static void group_by_length(std::span<const RowPiece> pieces, AddTile add_tile);

 private:
  using PieceSet = std::array<std::uint64_t, RowPartition::max_rows / 64>;
  using Scores = std::array<std::int32_t, RowPartition::max_rows>;

  std::span<const std::int32_t> columns_of(const RowPiece& piece) const {
    return {columns_ + piece.first_entry, static_cast<std::size_t>(piece.length)};
  }
  void add_scores(Scores& scores, const RowPiece& piece, const PieceSet& free,
                  const PieceSet& scored) const;

  const std::int32_t* columns_;
  HostVector<PieceSet> holders_;  // of each column; empty between calls
};

}  // namespace spgrad::detail::cpu
