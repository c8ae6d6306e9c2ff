// Note [Singular]. Rounding turns a singular matrix into one that merely has a huge inverse, and a
// well-posed problem may have one too. What tells them apart is whether the matrix's weakest
// response, wᴴ A v for the vectors that it nearly annuls, is more than rounding its entries would
// explain. Unlike a condition number, that doesn't depend on how rows and columns are scaled.
#pragma once

#include <array>
#include <string>

#include "solvers/direct/factors.hpp"

namespace spgrad::detail {

struct InverseEstimate {
  // On ‖x‖ over the norm of b with its rows scaled, for A x = b and for Aᴴ x = b.
  std::array<double, 2> bounds{};
  bool is_stable = false;  // the factors had a small backward error
  // About the most of an error, on the scales, that a step of refinement leaves.
  double contraction = 0;
  std::optional<double> singular_condition{};  // if the matrix seems singular
};

struct FactorTraits {
  bool is_hermitian;
  // If so, their backward error is measured too, and factors that are too poor to tell make the
  // matrix seem singular.
  bool is_pivoted;
};

// From a solve or two with factors of the matrix.
InverseEstimate probe_inverse(const SquareMatrix& matrix, const Factors& factors,
                              const Scales& scales, FactorTraits traits);

// Whether x, which solves A x = b, is a null vector but for the rounding of A.
bool is_null_vector(const SquareMatrix& matrix, ConstColumn x, ConstColumn b);

// An error's text. `condition` is a lower bound.
std::string singular_within_rounding(const SquareMatrix& matrix, double condition);

}  // namespace spgrad::detail
