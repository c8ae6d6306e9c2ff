// Sparse tensors with the layout as a run-time value, so that an op is compiled once for both.
#pragma once

#include <spgrad/sparse.hpp>

#include "autograd/ops/matmul.hpp"
#include "sparse/pattern/pattern.hpp"

namespace spgrad::detail {

// A ShapeError unless `size` is {rows, columns} within the limits.
void check_size(const Shape& size);

// `values` is [batch..., nnz]; anything else is a ShapeError.
SparseParts make_parts(SparseLayout layout, const Pattern& pattern, const Tensor& values);

inline std::size_t entry_dim(const Tensor& values) { return values.shape().size() - 1; }
Shape values_batch(const Tensor& values);
ProductOperand product_operand(const SparseParts& a, bool transpose = false);

// The tensor on its canonical pattern, differentiably. It shares the values if it is there already.
SparseParts canonical(const SparseParts& sparse);
// The same, merged in another dtype.
SparseParts canonical(const SparseParts& sparse, DType dtype);
// The same, with values of its own whatever the data, so that sharing is predictable.
SparseParts merged_copy(const SparseParts& sparse, SparseLayout layout);
// The canonical form of the transpose.
SparseParts transposed(const SparseParts& sparse);

// The gradient of a softmax over the pattern's rows, given its result `y` and the gradient `g` of
// that. The batch of y broadcasts to g's.
Tensor softmax_gradient(const Pattern& pattern, const Tensor& y, const Tensor& g);

SparseParts slice(const SparseParts& a, int dim, std::int64_t begin, std::int64_t end,
                  std::int64_t step);

}  // namespace spgrad::detail
