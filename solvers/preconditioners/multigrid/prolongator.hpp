// The prolongator P, which takes a coarse level's unknowns to those of the level above.
#pragma once

#include "solvers/preconditioners/multigrid/aggregation.hpp"
#include "solvers/preconditioners/multigrid/interpolation.hpp"

namespace spgrad::detail::multigrid {

// On each aggregate, an orthonormal basis T of the near-null vectors B, so that B = T B_c.
struct Tentative {
  HostVector<std::int32_t> aggregate_of_row;
  Tensor basis;          // [n, k]: each row's entries, in the columns of its aggregate
  NearNullSpace coarse;  // B_c
};

// `masses` weigh the rows in the inner product.
Tentative fit_to_aggregates(const NearNullSpace& space, const Aggregates& aggregates,
                            ConstColumn masses);

// P = T, which gives the sparsest coarse matrix.
Interpolation plain_prolongator(const Tentative& tentative);
// P = (I − ω D⁻¹ A) T, without its smallest entries.
Interpolation smoothed_prolongator(const LevelMatrix& a, const Relaxation& relaxation,
                                   const NearNullSpace& space, const Tentative& tentative,
                                   bool is_hermitian);

}  // namespace spgrad::detail::multigrid
