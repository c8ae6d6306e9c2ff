// A rank's rows, split by column: the near entries meet its own rows of an operand, and the far
// ones meet ghosts. The boundary is the rows that have far entries. This is the local arithmetic of
// the three products, none of which is recorded.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <spgrad/mpi.hpp>
#include <vector>

#include "src/tensor/prepared_positions.hpp"

namespace spgrad::mpi::detail {

using spgrad::detail::PreparedPositions;

class SplitRows {
 public:
  // `rows` has global column numbers, of which this rank owns `mine`. Its values aren't kept.
  SplitRows(const CsrTensor& rows, Range mine);

  // They have no values.
  const CsrTensor& rows() const { return rows_; }
  // The global numbers of the far entries' columns, ascending.
  const std::vector<std::int64_t>& ghosts() const { return ghosts_; }

  // A x, in two steps, between which the ghosts may arrive. `values` is [batch..., nnz].
  Tensor near_product(const Tensor& values, const Tensor& x) const;
  void add_far_product(const Tensor& y, const Tensor& values, const Tensor& ghost_rows) const;

  // Aᴴ g, for this rank's own rows and for its ghosts, summed to the batch of `shape`.
  Tensor near_adjoint(const Tensor& values, const Tensor& g, const Shape& shape) const;
  Tensor far_adjoint(const Tensor& values, const Tensor& g, const Shape& shape) const;

  // g xᴴ at the entries, summed to the shape of `out`, which these two fill between them.
  void write_near_samples(const Tensor& out, const Tensor& g, const Tensor& x) const;
  void write_far_samples(const Tensor& out, const Tensor& g, const Tensor& ghost_rows) const;

 private:
  // Some of the entries, as a matrix of their own.
  struct Block {
    CsrTensor pattern;
    std::optional<PreparedPositions> entries;  // empty for all of them

    CsrTensor with(const Tensor& values) const;
    void write_samples(const Tensor& out, const Tensor& g, const Tensor& x) const;
  };

  // Note [Values in place]. Gathering the near values would cost a narrow product as much again.
  // Where the boundary is small, the near product runs instead on all the values as they lie, with
  // made-up near columns for the boundary's rows. Those rows of its result are then overwritten.
  struct InPlace {
    Block whole;
    Block boundary;  // its near entries
  };

  template <class Renumber>
  Block block_of(std::span<const std::int64_t> rows, std::int64_t width,
                 const Renumber& renumber) const;
  Block near_block(std::span<const std::int64_t> rows) const;
  Block far_block() const;
  const Block& near() const;
  std::optional<InPlace> in_place_blocks() const;

  CsrTensor rows_;
  Range mine_;
  std::vector<std::int64_t> ghosts_, boundary_rows_;
  PreparedPositions boundary_;
  Block far_;
  std::optional<InPlace> in_place_;
  mutable std::optional<Block> near_;  // which products in place never need
};

}  // namespace spgrad::mpi::detail
