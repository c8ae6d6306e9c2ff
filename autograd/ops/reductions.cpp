#include <spgrad/dense_ops.hpp>

#include "autograd/engine/recorder.hpp"
#include "autograd/ops/ops.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad {

using namespace detail;

namespace {

// Sums the dimensions in which `kept`, a shape of x's rank, differs from x's, in one kernel so
// that the result is rounded once.
Tensor raw_sum(const Tensor& x, const Shape& kept, const Shape& result, double divisor) {
  // The summed dimensions are brought together where the last of them is.
  const View& view = view_of(x);
  std::size_t last = view.shape.size();
  while (last > 0 && kept[last - 1] == view.shape[last - 1]) --last;
  View grouped{view.data, view.dtype, {}, {}};
  const auto append = [&](std::size_t begin, std::size_t end, bool summed) {
    std::int64_t count = 1;
    for (std::size_t d = begin; d < end; ++d) {
      if ((kept[d] != view.shape[d]) != summed) continue;
      grouped.shape.push_back(view.shape[d]);
      grouped.strides.push_back(view.strides[d]);
      count *= view.shape[d];
    }
    return count;
  };
  const std::int64_t outer = append(0, last, false);
  const std::int64_t length = append(0, last, true);
  const std::int64_t inner = append(last, view.shape.size(), false);

  const Tensor source = raw::contiguous(raw::alias(x, std::move(grouped)));
  Tensor out = raw::allocate(result, options_of(x));
  backend_of(x).sum({view_of(out).data, x.dtype(), outer, 1, inner},
                    {view_of(source).data, x.dtype(), outer, length, inner}, divisor);
  return out;
}

// `result` is `kept` with or without its extents of 1.
Tensor reduce(const Tensor& x, const Shape& kept, const Shape& result, std::int64_t count) {
  const auto divisor = static_cast<double>(std::max<std::int64_t>(count, 1));
  Recorder op(x);
  return op.finish(raw_sum(x, kept, result, divisor), [kept, divisor](Backward& pass) {
    const Tensor g = divisor == 1 ? pass.grad() : pass.grad() / divisor;
    pass.set(0, g.reshape(kept).expand(input_shape(pass, 0)));
  });
}

Shape ones_shape(std::size_t rank) {
  Shape shape;
  for (std::size_t d = 0; d < rank; ++d) shape.push_back(1);
  return shape;
}

Tensor reduce_dim(const Tensor& x, int dim, bool keepdim, bool average) {
  const std::size_t d = resolve_dim(dim, x.shape().size());
  Shape kept = x.shape();
  const std::int64_t count = std::exchange(kept[d], 1);
  return reduce(x, kept, keepdim ? kept : without_dim(kept, d), average ? count : 1);
}

}  // namespace

Tensor sum(const Tensor& x) {
  const OpScope scope("sum");
  return reduce(x, ones_shape(x.shape().size()), {}, 1);
}

Tensor sum(const Tensor& x, int dim, bool keepdim) {
  const OpScope scope("sum");
  return reduce_dim(x, dim, keepdim, false);
}

Tensor mean(const Tensor& x) {
  const OpScope scope("mean");
  check_not_integer(x.dtype());
  return reduce(x, ones_shape(x.shape().size()), {}, x.numel());
}

Tensor mean(const Tensor& x, int dim, bool keepdim) {
  const OpScope scope("mean");
  check_not_integer(x.dtype());
  return reduce_dim(x, dim, keepdim, true);
}

Tensor detail::sum_to(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  return reduce(x, join(ones_shape(x.shape().size() - shape.size()), shape), shape, 1);
}

}  // namespace spgrad
