// Note [Singular]. Rounding turns a singular matrix into one that merely has a huge inverse, and a
// well-posed problem may have one too. What tells them apart is whether the matrix's weakest
// response, wᴴ A v for the vectors that it nearly annuls, is more than rounding its entries would
// explain. Unlike a condition number, that doesn't depend on how rows and columns are scaled.
#pragma once

#include <string>

#include "solvers/direct/factors.hpp"

namespace spgrad::detail {

// Given a random p, and v = A⁻¹ p by these factors of the matrix on these scales.
bool is_singular(const SquareMatrix& matrix, const Factors& factors, const Scales& scales,
                 HostVector<double> p, HostVector<double> v);

// Whether x, which solves A x = b, is a null vector but for the rounding of A.
bool is_null_vector(const SquareMatrix& matrix, ConstColumn x, ConstColumn b);

// An error's text. `condition` is a lower bound.
std::string singular_within_rounding(const SquareMatrix& matrix, double condition);

}  // namespace spgrad::detail
