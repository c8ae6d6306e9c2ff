// What the entry points do with SolveOptions, whatever the matrix is.
#pragma once

#include <spgrad/solvers.hpp>

#include "solvers/right_hand_sides.hpp"

namespace spgrad::detail {

constexpr bool is_direct(Method method) {
  return method == Method::automatic || method == Method::cholesky || method == Method::ldl ||
         method == Method::lu;
}
constexpr bool is_for_hermitian(Method method) {
  return method == Method::cg || method == Method::minres;
}
inline bool has_null_space(const SolveOptions& options) {
  return options.null_space && options.null_space->numel() > 0;
}

// For n unknowns, and operands with the dtype and the device of `like`. It reads no data.
void check_options(const SolveOptions& options, std::int64_t n, const Tensor& like);

// The same for the guesses, where the method reads them.
Steering check_steering(const SolveOptions& options, const Tensor& b, const Shape& solution);

// solve(b), with a gradient for the null space if that requires one.
Tensor with_null_space_gradient(const SolveOptions& options, const Tensor& b,
                                FunctionRef<Tensor(const Tensor&)> solve);

}  // namespace spgrad::detail
