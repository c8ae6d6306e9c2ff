#pragma once

#include "solvers/square_matrix.hpp"

namespace spgrad::detail {

// A x = b, or Aᴴ x = b, where b is not zero.
struct Equations {
  const SquareMatrix& matrix;
  ConstColumn b;
  bool adjoint;
};

// An element of a residual is noise if it is below this many roundings of its terms.
inline constexpr double noise_roundings = 4;

// How well x solves them, in double precision.
struct Residual {
  Residual(const Equations& equations, ConstColumn x);
  Residual(HostVector<double> differences, HostVector<double> magnitudes, double b_norm);
  // For an x of zeros, and any matrix with that many rows.
  static Residual of_zero(ConstColumn b, std::int64_t rows);

  // The least change in A and b, relative to each element, that would make x exact (Oettli and
  // Prager).
  double backward_error() const;
  // Zeroes the elements that rounding x to double precision would explain.
  void drop_noise();

  HostVector<double> elements;  // b − A x
  HostVector<double> sizes;     // |A| |x| + |b|
  double relative;              // ‖b − A x‖ / ‖b‖
  double cancellation;  // ‖|A| |x| + |b|‖ / ‖b‖; times epsilon, the residual that rounding leaves
};

}  // namespace spgrad::detail
