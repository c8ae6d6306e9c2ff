#pragma once

#include <cstdint>
#include <span>

#include "src/core/host_memory.hpp"
#include "src/cpu/simd/sparse_kernels.hpp"

namespace spgrad::detail::cpu {

// Consecutive entries of one row, whose sum isn't long; see Note [Long sums].
struct RowPiece {
  std::uint8_t row;  // within its block
  std::int32_t length;
  std::int64_t first_entry;
};

// Sorts the entries of a few rows into a tile; see Note [Row tiles].
class TileBuilder {
 public:
  explicit TileBuilder(const CsrView& pattern);

  // The first `common` entries of each piece are left out. For each of the others, in the tile's
  // order, it writes its place among the entries of all the pieces, and advances `places`. A mask
  // that would save fewer loads than `min_saving` gets no loop: its entries count as unshared.
  Tile build(std::span<const RowPiece> pieces, int common, int min_saving, std::uint16_t*& places);

 private:
  struct List {
    std::uint16_t* places;
    int count;
  };
  using Lists = std::array<std::array<List, Tile::masks>, Tile::height>;

  template <int row>
  void sort_by_mask(std::span<const std::int32_t> columns, int place, Lists& lists);

  static constexpr std::int64_t stride = max_short_sum + 32;  // not a multiple of the page

  const std::int32_t* columns_;
  HostVector<std::uint8_t> masks_;   // for each column; 0 between calls
  HostVector<std::uint16_t> lists_;  // of places, for each mask and row
};

// Calls body(mask) for each load of x after the tile's common columns, in their order.
template <class Body>
void for_each_load(const Tile& tile, const Body& body) {
  for (int step = 0; step < tile.steps[0]; ++step) {
    for (int r = 0; r < Tile::height; ++r) body(1U << r);
  }
  for (unsigned mask = 1; mask < Tile::masks; ++mask) {
    for (int step = 0; step < tile.steps[mask]; ++step) body(mask);
  }
}

}  // namespace spgrad::detail::cpu
