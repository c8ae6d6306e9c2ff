// The prolongator P, in the forms that products with it need.
#pragma once

#include <array>

#include "solvers/preconditioners/multigrid/level_matrix.hpp"

namespace spgrad::detail::multigrid {

// With one vector, no row of P has more entries than this.
constexpr std::int64_t max_scalar_entries = 4;

// Such a P, with its rows filled up by zeros in columns beyond the last, as loops of such short and
// uneven lengths would be mispredicted. The zeros may lie anywhere; the other entries are in order.
struct PaddedRows {
  using Columns = std::array<std::int32_t, max_scalar_entries>;

  HostVector<Columns> columns;
  Tensor values;  // [n, max_scalar_entries]
};

// P and Pᴴ. Each aggregate has `width` adjacent columns of P, and a row has all of those or none.
struct Interpolation {
  Interpolation(const LevelMatrix& p, std::int64_t vectors)
      : restrictor(p.adjoint()), width(vectors), blocks(p) {}
  Interpolation(PaddedRows p, std::int64_t aggregates);

  // For a width of 1 it is made anew, as touching fresh memory to keep it would take longer.
  LevelMatrix prolongator() const;

  LevelMatrix restrictor;
  std::int64_t width;
  std::optional<LevelMatrix> blocks;  // P, for several vectors
  std::optional<PaddedRows> padded;   // P, for one
};

}  // namespace spgrad::detail::multigrid
