// Both gradients of A @ x in one pass over Aᵀ. The problem is Aᵀ @ g, with the values of A.
#pragma once

#include "src/core/index_map.hpp"
#include "src/cpu/spmm/strategy.hpp"

namespace spgrad::detail::cpu {

// For float32 and float64, and no batch.
bool can_fuse(const SpmmProblem& problem, const SpmmTraits& traits);

// `order` has the place of each entry among the values, and in their gradient. The rows of x are
// contiguous.
void run_fused_backward(const SpmmProblem& problem, const SpmmTraits& traits, const IndexMap& order,
                        const Matrices& x, const Matrices& values_gradient);

}  // namespace spgrad::detail::cpu
