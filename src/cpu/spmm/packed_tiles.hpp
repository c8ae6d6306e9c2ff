#pragma once

#include <cstdint>
#include <span>

#include "src/cpu/spmm/product.hpp"
#include "src/cpu/spmm/row_partition.hpp"
#include "src/cpu/spmm/tile_builder.hpp"

namespace spgrad::detail::cpu {

// A frozen matrix of real numbers of type S as tiles that hold its entries; see Note [Row tiles].
//
// A block is multiplied in bands, each of which adds to the results of those before it. A layer's
// bands are ranges of columns, whose rows of x then stay in L1. Other matrices have more than one
// only to cut up long sums.
template <class S>
class PackedTiles final : public BlockFormat<Math<S>> {
 public:
  using T = Math<S>;

  // Whether the pattern's rows are short enough for their pieces to be added in single precision.
  static bool can_hold(const CsrView& pattern);

  PackedTiles(const CsrView& pattern, const S* values, TileLayout layout);

  std::size_t bytes() const;
  double loads_saved_per_tile() const {
    const Band& end = bands_.back();
    return static_cast<double>(end.first_entry - end.first_load) /
           static_cast<double>(end.first_tile);
  }
  // Writes the arrays of CSR that it was made from.
  void unpack(std::int64_t* offsets, std::int32_t* columns, S* values) const;

  const RowPartition& partition() const override { return partition_; }
  std::int64_t scratch_size() const override { return is_half_v<S> ? max_band_entries_ + 1 : 0; }
  void multiply(const BlockProduct<T>& product) const override;

 private:
  struct Band {
    std::int64_t first_column;  // from which its columns count
    std::int64_t first_tile, first_load, first_entry;
  };

  void add_tile(const CsrView& pattern, const S* values, const Tile& tile,
                std::span<const RowPiece> pieces, const std::uint16_t* places);
  template <class Body>
  void for_each_entry(std::int64_t block, const Body& body) const;

  const SparseKernels<T>& kernels_ = sparse_kernels<T>();
  RowPartition partition_;
  bool is_narrow_;
  std::int64_t max_band_entries_ = 0;
  HostVector<std::int64_t> first_band_;  // of each block, and one past the last
  HostVector<Band> bands_;               // and one past the last
  HostVector<Tile> tiles_;
  HostVector<std::uint8_t> narrow_columns_;  // this or the next, as the bands allow
  HostVector<std::uint32_t> wide_columns_;
  HostVector<S> values_;
};

}  // namespace spgrad::detail::cpu
