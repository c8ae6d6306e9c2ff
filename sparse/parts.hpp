// Sparse tensors with the layout as a run-time value, so that an op is compiled once for both.
#pragma once

#include <spgrad/sparse.hpp>

#include "sparse/pattern.hpp"

namespace spgrad::detail {

// `values` is [batch..., nnz]; anything else is a ShapeError.
SparseParts make_parts(Layout layout, const Pattern& pattern, const Tensor& values);

inline std::size_t entry_dim(const Tensor& values) { return values.shape().size() - 1; }

// The tensor on its canonical pattern, differentiably. It shares the values if it is there already.
SparseParts canonical(const SparseParts& sparse);

}  // namespace spgrad::detail
