#pragma once

#include <cstdint>
#include <span>

#include "src/cpu/simd/sparse_kernels.hpp"
#include "src/cpu/spmm/row_partition.hpp"

namespace spgrad::detail::cpu {

// The tiles of a CSR pattern, which reach its columns and values where they lie. Tiles change the
// order of a row's sum, so they can't wait for a later call. Hence they take the rows as they come,
// which costs a few cycles an entry. See Note [Row tiles].
class PlacedTiles {
 public:
  PlacedTiles(const CsrView& pattern, const RowPartition& partition);

  // None if the block has a long row.
  std::span<const Tile> of_block(std::int64_t index) const {
    return {tiles_.data() + first_tile_[index], tiles_.data() + first_tile_[index + 1]};
  }

  // `values` are the block's.
  template <class T>
  PlacedEntries<T> entries(const RowBlock& block, const T* values) const {
    return {block.offsets, block.columns + block.offsets[0], values,
            places_.data() + block.offsets[0]};
  }

 private:
  HostVector<std::int64_t> first_tile_;
  HostVector<Tile> tiles_;
  HostVector<std::uint16_t> places_;  // a block's begin at its first entry
};

}  // namespace spgrad::detail::cpu
