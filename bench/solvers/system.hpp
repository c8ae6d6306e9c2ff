// The linear systems to time, and the checks of their solutions.
#pragma once

#include <spgrad/sparse.hpp>
#include <stdexcept>

#include "sources.hpp"

namespace spgrad::bench {

// A check rounds in its own way, and Eigen's CG stops on a recurrence that drifts from the truth.
constexpr double slack = 2;
// The residual that every direct solver must reach, and that `solve` iterates to by default.
constexpr double residual_limit = slack * 1e-10;

// Thrown for a matrix that a measurement doesn't apply to.
struct Unsuitable : std::runtime_error {
  using runtime_error::runtime_error;
};

// Both right-hand sides are products with random vectors, so that a small residual is within reach
// however ill-conditioned the matrix is.
struct System {
  explicit System(const CsrTensor& matrix);

  CsrTensor a;
  Tensor b;
  Tensor grad_x;  // the right-hand side of the adjoint solve
};

System load_system(const Source& source);

bool is_hermitian(const CsrTensor& a);

// Whether the error is within the tolerance, relative to the norm of `expected`. False for NaN.
bool is_close(const Tensor& found, const Tensor& expected, double tolerance);

// Whether the true relative residual is within the tolerance.
bool solves(const System& system, const Tensor& x, double tolerance = residual_limit);
bool solves_adjoint(const System& system, const Tensor& y);
// Whether x resembles the vector that b was made from, as few solutions of a singular system do.
bool recovers_solution(const System& system, const Tensor& x);

// Fills a result with NaN, as the next call may get its memory.
void poison(const Tensor& result);

// These throw if a result is wrong, and poison it otherwise.
void check_solution(const System& system, const Tensor& x, double tolerance = residual_limit);
void check_adjoint(const System& system, const Tensor& grad_b);
void check_with_gradients(const System& system, const Tensor& x, const Tensor& grad_values,
                          const Tensor& grad_b);

}  // namespace spgrad::bench
