// Note [Singular]. Rounding turns a singular matrix into one that merely has a huge inverse, and a
// well-posed problem may have one too. What tells them apart is whether the matrix's weakest
// response, wᴴ A v for the vectors that it nearly annuls, is more than rounding its entries would
// explain. Unlike a condition number, that doesn't depend on how rows and columns are scaled.
#pragma once

#include <string>

#include "sparse/solvers/square_matrix.hpp"

namespace spgrad::detail {

// Whether rounding A's entries to its dtype may have changed wᴴ A v by as much as `response`.
bool rounding_explains(double response, const SquareMatrix& matrix, ConstColumn w, ConstColumn v);

// An error's text. `condition` is a lower bound.
std::string singular_within_rounding(const SquareMatrix& matrix, double condition);

}  // namespace spgrad::detail
