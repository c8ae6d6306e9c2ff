// The errors of a solve that a rank can find by itself.
#pragma once

#include <cstdint>
#include <optional>
#include <spgrad/solvers.hpp>

#include "distributed/partition.hpp"

namespace spgrad::mpi::detail {

constexpr bool is_direct(Method method) {
  return method == Method::automatic || method == Method::cholesky || method == Method::ldl ||
         method == Method::lu;
}

// These read no data. `b` is [batch..., rows, k], and the result is the solution's shape.
Shape check_system(const Partition& a, const Tensor& values, const Tensor& b);
// `solution` is as the caller will get it.
void check_options(const SolveOptions& options, std::int64_t rows, const Tensor& b,
                   const Shape& solution);
void check_limits(std::optional<double> tolerance, std::optional<std::int64_t> max_iterations);
void check_alike(const Tensor& x, const char* role, Options wanted);

// For a tensor from `for_petsc`.
bool is_finite(const Tensor& host);
// `for_petsc`, or a SolveError that names the `role` if x has NaN or infinity.
Tensor finite_for_petsc(const Tensor& x, const char* role);

}  // namespace spgrad::mpi::detail
