// Threshold factorisation in Crout's order (Li, Saad and Chow, 2003). W is double, its complex, or
// the NodeBlock of a positive definite matrix.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "src/core/host_memory.hpp"

namespace spgrad::detail {

// The part of a matrix below its diagonal, by columns.
template <class W>
struct StrictTriangle {
  HostVector<std::int64_t> starts;
  HostVector<std::int32_t> rows;
  HostVector<W> values;
};

// Either a matrix L + D + Vᴴ or its factors (I + L) D (I + V)ᴴ. Side 0 is L and side 1 is V. A
// Hermitian matrix has side 0 alone. The factors' columns are sorted.
template <class W>
struct Triangles {
  HostVector<W> diagonal;
  std::vector<StrictTriangle<W>> sides;
};

// A scaled diagonal element below this says nothing of the sign that its pivot should have.
inline constexpr double signless_diagonal = 1e-3;

// For a matrix whose rows and columns have been scaled to a largest entry near 1.
struct DropRule {
  // An entry is dropped if it is below this share of its two pivots' geometric mean.
  double tolerance;
  // A column keeps this many of its largest entries, or as many as it had in the matrix.
  std::int64_t longest_column;
  // Moves each diagonal element away from zero (Manteuffel, 1980).
  double shift = 0;
  // A last pivot below this belongs to a null space.
  double null_pivot = 0;
  // If there is one, negative entries that are dropped go to the diagonal, so that the factors
  // nearly agree with the matrix on this positive vector (Gustafsson, 1978).
  const double* smooth_vector = nullptr;
};

// None if a Hermitian matrix's pivot changes sign, or if the factors overflow. The time is about
// the sum of the squares of the factors' column lengths.
template <class W>
std::optional<Triangles<W>> factorise_incompletely(const Triangles<W>& matrix,
                                                   const DropRule& rule);

}  // namespace spgrad::detail
