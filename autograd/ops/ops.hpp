// Differentiable ops that public ops and backward rules are built from. They check nothing.
#pragma once

#include <spgrad/tensor.hpp>

#include "autograd/engine/window.hpp"
#include "src/backend/formula.hpp"
#include "src/core/index_map.hpp"

namespace spgrad::detail {

// The sum over the dimensions along which `shape` broadcasts to x's: the reverse of `expand`.
Tensor sum_to(const Tensor& x, const Shape& shape);

// A view of a contiguous tensor.
Tensor view_through(const Tensor& x, const Window& window);

// Along `dim`: result[j] = x[map[j]], and result[map[j]] += x[j] into zeros. Each is the other's
// gradient. The map is owned by a shared_ptr.
Tensor gather(const Tensor& x, std::size_t dim, const IndexMap& map);
Tensor scatter_add(const Tensor& x, std::size_t dim, const IndexMap& map);

// alpha * x + beta * c, written over x: a new result that no rule has saved. `c` broadcasts to it,
// and is not read if beta is 0.
Tensor scale_and_add(const Tensor& x, const Scalar& alpha, const Tensor& c, const Scalar& beta);

}  // namespace spgrad::detail
