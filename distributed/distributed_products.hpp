// Three collective, recorded ops. The gradients of each are the other two, which gives every order.
// Operands are [batch..., this rank's rows, k], and values are [batch..., nnz].
#pragma once

#include "distributed/partition.hpp"

namespace spgrad::mpi::detail {

// The checks of `matmul`, for a dense operand of which this rank must hold `rows` rows. Returns the
// batch of the result.
Shape check_operand(const Tensor& values, const Tensor& x, std::int64_t rows);
// That the ranks have one matrix, and operands that are alike but for their number of rows.
Facts facts_of_operands(const Partition& a, const Tensor& values, const Tensor& x);

// A x. It checks its operands.
Tensor product(const SharedPartition& a, const Tensor& values, const Tensor& x);

// Aᴴ g, summed to `shape`. The batch of g is that of the values and of `shape`, broadcast.
Tensor adjoint_product(const SharedPartition& a, const Tensor& values, const Tensor& g,
                       const Shape& shape);

// g xᴴ at the entries, summed to `shape`. The batch of g is that of x and of `shape`, broadcast.
// Every rank or none may give x's ghosts, which saves sending them again.
Tensor sampled_product(const SharedPartition& a, const Tensor& g, const Tensor& x,
                       const Shape& shape, const std::optional<Tensor>& ghost_rows = {});

}  // namespace spgrad::mpi::detail
