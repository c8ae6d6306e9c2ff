#pragma once

#include <cstdint>
#include <optional>

#include "src/view.hpp"

namespace spgrad::detail {

// Some elements of a tensor, none of them twice. It counts in their row-major order, so it holds
// for the tensor's gradient too, whatever the strides of either.
struct Window {
  std::int64_t offset;
  Shape shape, strides;

  // All of a tensor.
  static Window whole(const Shape& shape);

  // Those elements of a contiguous view.
  View of(const View& contiguous) const;
  // A window on this window's elements as one on the tensor's, if strides can express it.
  std::optional<Window> locate(const Window& inner) const;
};

}  // namespace spgrad::detail
