// Kernels at the level of tensors, unchecked and never recorded: what an op's forward is made of.
#pragma once

#include "src/backend/formula.hpp"
#include "src/core/index_map.hpp"
#include "src/tensor/tensor_impl.hpp"

namespace spgrad::detail::raw {

// Contiguous and uninitialised. The thread's mode decides whether it is inference memory.
Tensor allocate(const Shape& shape, Options options);
Tensor filled(const Shape& shape, Options options, Number value = {});

// Another view of the tensor's storage, outside the graph.
Tensor alias(const Tensor& base, View view);

// A contiguous copy; complex to real keeps the real part.
Tensor copy(const Tensor& x, DType dtype);
// `x` itself where it is already as asked. The result is only for reading.
Tensor as_dtype(const Tensor& x, DType dtype);
Tensor contiguous(const Tensor& x);
Tensor on_device(const Tensor& x, Device device);

// formula(x, y), broadcast to `shape`.
Tensor evaluate(const Formula& formula, const Shape& shape, const Tensor& x, const Tensor& y);
Tensor evaluate(const Formula& formula, const Tensor& x);

// `current` was once `exact`, rounded to a half type. Returns what that lost, and 0 for each
// element that has been changed since.
Tensor lost_in_rounding(const Tensor& exact, const Tensor& current);

// Along `dim`: result[j] = x[map[j]], and result[map[j]] += x[j] into zeros.
Tensor gather(const Tensor& x, std::size_t dim, const IndexMap& map);
Tensor scatter_add(const Tensor& x, std::size_t dim, const IndexMap& map);
// out[j] = x[map[j]] along `dim`, for a contiguous `out`. Its cost follows `out`, not `x`.
void gather_into(Device device, const View& out, const View& x, std::size_t dim,
                 const IndexMap& map);

}  // namespace spgrad::detail::raw
