// The errors that relaxation can't reduce, and that every coarse level must therefore represent.
#pragma once

#include "solvers/preconditioners/multigrid/relaxation.hpp"

namespace spgrad::detail::multigrid {

struct NearNullSpace {
  Tensor vectors;  // [n, k]
  // A node is a run of unknowns that stay together, such as the displacements of one point. These
  // are where each starts, and then n.
  HostVector<std::int32_t> node_starts;

  std::int64_t width() const { return vectors.shape()[1]; }
  std::int64_t nodes() const { return std::ssize(node_starts) - 1; }
};

// That of the finest level. Without `given` vectors, it has one for each unknown of a node.
NearNullSpace find_near_null_space(const LevelMatrix& a, const Relaxation& relaxation,
                                   const std::optional<Tensor>& given, bool is_hermitian);

HostVector<std::int32_t> equal_nodes(std::int64_t count, std::int64_t size);

}  // namespace spgrad::detail::multigrid
