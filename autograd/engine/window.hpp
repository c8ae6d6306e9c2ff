#pragma once

#include <cstdint>
#include <optional>

#include "src/core/view.hpp"

namespace spgrad::detail {

// The elements of a tensor that a view shows. It counts in their row-major order, so it holds
// for the tensor's gradient too, whatever the strides of either.
struct Window {
  std::int64_t offset;
  Shape shape, strides;

  // All of a tensor.
  static Window whole(const Shape& shape);

  // Where the window's element `index`, in row-major order, is in the tensor.
  std::int64_t position(std::int64_t index) const;
  // Those elements of a contiguous view.
  View of(const View& contiguous) const;
  // A window on this window's elements as one on the tensor's, if strides can express it and no
  // element is then shown twice.
  std::optional<Window> locate(const Window& inner) const;
};

}  // namespace spgrad::detail
