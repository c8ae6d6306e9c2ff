#include "autograd/engine/window.hpp"

#include "src/core/strides.hpp"

namespace spgrad::detail {

Window Window::whole(const Shape& shape) { return {0, shape, row_major_strides(shape)}; }

std::int64_t Window::position(std::int64_t index) const {
  std::int64_t at = offset;
  for (std::size_t d = shape.size(); d-- > 0; index /= shape[d])
    at += index % shape[d] * strides[d];
  return at;
}

View Window::of(const View& contiguous) const {
  const std::int64_t first = element_count(shape) == 0 ? 0 : offset;
  return {advance(contiguous.data, contiguous.dtype, first), contiguous.dtype, shape, strides};
}

std::optional<Window> Window::locate(const Window& inner) const {
  if (element_count(inner.shape) == 0) return inner;
  if (is_contiguous({nullptr, DType::float32, shape, strides})) {
    return Window{offset + inner.offset, inner.shape, inner.strides};
  }

  for (std::size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] > 1 && strides[d] == 0) return std::nullopt;
  }

  // Each step of `inner` is a fixed step here as long as no index carries into the next.
  Shape room = shape;
  const auto translate = [&](std::int64_t step, std::int64_t times) {
    std::int64_t distance = 0;
    for (std::size_t d = shape.size(); d-- > 0; step /= shape[d]) {
      distance += step % shape[d] * strides[d];
      room[d] -= step % shape[d] * times;
    }
    return distance;
  };
  Window located{offset + translate(inner.offset, 1), inner.shape, inner.strides};
  for (std::size_t d = 0; d < inner.shape.size(); ++d) {
    located.strides[d] = translate(inner.strides[d], inner.shape[d] - 1);
  }
  for (const std::int64_t left : room) {
    if (left <= 0) return std::nullopt;
  }
  return located;
}

}  // namespace spgrad::detail
