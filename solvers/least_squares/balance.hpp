// Note [Balance]. Rounding changes each entry by a fraction of itself, so what it can hide doesn't
// depend on the scales of the rows and columns. Singular values do: one heavy row or one long
// column makes all the other directions look null. So a null space is believed only if the matrix
// has the same one once it is balanced.
#pragma once

#include <optional>

#include "solvers/least_squares/scaled_matrix.hpp"

namespace spgrad::detail::least_squares {

// E = R A C, for diagonal R and C that bring the mean size of the nonzeros in each row and column
// near 1 (Sinkhorn and Knopp, 1967). The scales are powers of two.
struct Balanced {
  HostMatrix matrix;
  HostVector<double> column_scales;
};

// Nothing, if A is about balanced as it is. Rows from `rows` on are zeroed. No entry is far
// above 1.
std::optional<Balanced> balance(const HostMatrix& a, std::int64_t rows);

}  // namespace spgrad::detail::least_squares
