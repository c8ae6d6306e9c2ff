// Views: another shape and strides over the same storage. Also `cat`, the reverse of slicing.
#include <algorithm>
#include <spgrad/dense_ops.hpp>

#include "autograd/engine/recorder.hpp"
#include "autograd/ops/ops.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad {

using namespace detail;

namespace {

// Elements begin, begin + step, ... along one dimension.
struct Range {
  std::size_t dim;
  std::int64_t begin, count, step;

  View of(View view) const {
    const bool empty = count == 0 || element_count(view.shape) == 0;
    if (!empty) view.data = advance(view.data, view.dtype, begin * view.strides[dim]);
    view.shape[dim] = count;
    if (count > 1) view.strides[dim] *= step;
    return view;
  }

  Window within(const Shape& shape) const {
    Window window = Window::whole(shape);
    window.offset = begin * window.strides[dim];
    window.shape[dim] = count;
    if (count > 1) window.strides[dim] *= step;
    return window;
  }
};

// `view` of x, where `window()` tells which of x's elements that shows.
template <class MakeWindow, class Rule>
Tensor recorded_view(const Tensor& x, View view, const MakeWindow& window, Rule&& rule) {
  Recorder op(x);
  if (op.active()) op.mark_view(window());
  return op.finish(raw::alias(x, std::move(view)), std::forward<Rule>(rule));
}

Tensor take(const Tensor& x, const Range& range) {
  return recorded_view(
      x, range.of(view_of(x)), [&] { return range.within(x.shape()); }, set_in_window);
}

// The same elements in the same order.
Tensor with_shape(const Tensor& x, const Shape& shape, const Shape& strides) {
  check_shape(shape);
  return recorded_view(
      x, {view_of(x).data, x.dtype(), shape, strides}, [&] { return Window::whole(shape); },
      [](Backward& pass) { pass.set(0, pass.grad().reshape(input_shape(pass, 0))); });
}

Shape infer_extent(const Shape& requested, const Shape& original) {
  Shape shape = requested;
  std::int64_t* unknown = std::find(shape.begin(), shape.end(), -1);
  if (unknown != shape.end()) *unknown = 1;
  const std::int64_t count = element_count(original);
  bool valid = true;
  std::int64_t known = 1;
  for (const std::int64_t extent : shape) {
    valid = valid && extent >= 0 && !__builtin_mul_overflow(known, extent, &known);
  }
  if (valid && unknown != shape.end() && known > 0 && count % known == 0) {
    *unknown = count / known;
  } else if (!valid || unknown != shape.end() || known != count) {
    fail<ShapeError>("can't show {} as {}; ask for {} elements, with at most one extent of -1",
                     original, requested, count);
  }
  check_shape(shape);
  return shape;
}

}  // namespace

Tensor detail::view_through(const Tensor& x, const Window& window) {
  return recorded_view(
      x, window.of(view_of(x)), [&] { return window; }, set_in_window);
}

Tensor Tensor::reshape(const Shape& requested) const {
  const OpScope scope("reshape");
  const Shape target = infer_extent(requested, shape());
  if (const auto viewed = reshaped_strides(impl_->view, target)) {
    return with_shape(*this, target, *viewed);
  }
  return with_shape(clone(), target, row_major_strides(target));
}

Tensor Tensor::expand(const Shape& requested) const {
  const OpScope scope("expand");
  Shape target = requested;
  for (std::size_t back = 1; back <= std::min(target.size(), shape().size()); ++back) {
    std::int64_t& extent = target[target.size() - back];
    if (extent == -1) extent = shape()[shape().size() - back];
  }
  check_shape(target);
  check_broadcasts_to(shape(), target);
  const auto window = [&] {
    const View whole{nullptr, dtype(), shape(), row_major_strides(shape())};
    return Window{0, target, broadcast(whole, target).strides};
  };
  return recorded_view(*this, broadcast(impl_->view, target), window,
                       [](Backward& pass) { set_reduced(pass, 0, pass.grad()); });
}

Tensor Tensor::transpose(int dim0, int dim1) const {
  const OpScope scope("transpose");
  const std::size_t first = resolve_dim(dim0, shape().size());
  const std::size_t second = resolve_dim(dim1, shape().size());
  const auto swapped = [&](auto strided) {
    std::swap(strided.shape[first], strided.shape[second]);
    std::swap(strided.strides[first], strided.strides[second]);
    return strided;
  };
  return recorded_view(
      *this, swapped(impl_->view), [&] { return swapped(Window::whole(shape())); },
      [dim0, dim1](Backward& pass) { pass.set(0, pass.grad().transpose(dim0, dim1)); });
}

Tensor Tensor::permute(const std::vector<int>& order) const {
  const OpScope scope("permute");
  const std::size_t rank = shape().size();
  if (order.size() != rank) {
    fail<ShapeError>("the order has {} entries; give one for each dimension of {}", order.size(),
                     shape());
  }
  std::vector<int> inverse(rank, -1);
  for (std::size_t d = 0; d < rank; ++d) {
    const std::size_t source = resolve_dim(order[d], rank);
    if (std::exchange(inverse[source], static_cast<int>(d)) >= 0) {
      fail<IndexError>("dimension {} is repeated; name each one once", source);
    }
  }
  const auto permuted = [&](const auto& original) {
    auto strided = original;
    for (std::size_t d = 0; d < rank; ++d) {
      strided.shape[inverse[d]] = original.shape[d];
      strided.strides[inverse[d]] = original.strides[d];
    }
    return strided;
  };
  return recorded_view(
      *this, permuted(impl_->view), [&] { return permuted(Window::whole(shape())); },
      [inverse](Backward& pass) { pass.set(0, pass.grad().permute(inverse)); });
}

Tensor Tensor::slice(int dim, std::int64_t begin, std::int64_t end, std::int64_t step) const {
  const OpScope scope("slice");
  const std::size_t d = resolve_dim(dim, shape().size());
  const Slice bounds = resolve_slice(begin, end, step, shape()[d]);
  return take(*this, {d, bounds.begin, bounds.count, step});
}

Tensor Tensor::select(int dim, std::int64_t index) const {
  const OpScope scope("select");
  const std::size_t d = resolve_dim(dim, shape().size());
  return take(*this, {d, resolve_index(index, d, shape()[d]), 1, 1}).squeeze(dim);
}

Tensor Tensor::squeeze(int dim) const {
  const OpScope scope("squeeze");
  const std::size_t d = resolve_dim(dim, shape().size());
  if (shape()[d] != 1) {
    fail<ShapeError>("dimension {} of {} doesn't have size 1; use select to drop it", dim, shape());
  }
  return with_shape(*this, without_dim(shape(), d), without_dim(strides(), d));
}

Tensor Tensor::unsqueeze(int dim) const {
  const OpScope scope("unsqueeze");
  const std::size_t d = resolve_dim(dim, shape().size() + 1);
  const std::int64_t stride = d < shape().size() ? shape()[d] * strides()[d] : 1;
  return with_shape(*this, with_dim(shape(), d, 1), with_dim(strides(), d, stride));
}

Tensor cat(const std::vector<Tensor>& tensors, int dim) {
  const OpScope scope("cat");
  if (tensors.empty()) fail<ShapeError>("there are no tensors; give at least one");
  const Shape& first = tensors[0].shape();
  const std::size_t d = resolve_dim(dim, first.size());
  Shape shape = first;
  shape[d] = 0;
  std::vector<Range> ranges;
  for (const Tensor& part : tensors) {
    check_alike(tensors[0], part);
    if (part.shape().size() != first.size() ||
        without_dim(part.shape(), d) != without_dim(first, d)) {
      fail<ShapeError>("shapes {} and {} can't be joined; let them differ only in dimension {}",
                       first, part.shape(), dim);
    }
    ranges.push_back({d, shape[d], part.shape()[d], 1});
    if (__builtin_add_overflow(shape[d], part.shape()[d], &shape[d])) {
      fail<ShapeError>("the joined extent is more than 64 bits count; join fewer tensors");
    }
  }
  Recorder op(tensors);
  const Tensor out = raw::allocate(shape, options_of(tensors[0]));
  for (std::size_t i = 0; i < tensors.size(); ++i)
    backend_of(out).copy(ranges[i].of(view_of(out)), view_of(tensors[i]));
  return op.finish(out, [ranges = std::move(ranges)](Backward& pass) {
    for (std::size_t i = 0; i < ranges.size(); ++i) {
      if (pass.needs(i)) pass.set(i, take(pass.grad(), ranges[i]));
    }
  });
}

Tensor stack(const std::vector<Tensor>& tensors, int dim) {
  const OpScope scope("stack");
  std::vector<Tensor> slices;
  slices.reserve(tensors.size());
  for (const Tensor& part : tensors) {
    if (part.shape() != tensors[0].shape()) {
      fail<ShapeError>("shapes {} and {} differ; give tensors of one shape, or use cat",
                       tensors[0].shape(), part.shape());
    }
    slices.push_back(part.unsqueeze(dim));
  }
  return cat(slices, dim);
}

}  // namespace spgrad
