#pragma once

#include <memory>
#include <optional>
#include <spgrad/tensor.hpp>
#include <variant>
#include <vector>

#include "autograd/engine/window.hpp"
#include "src/core/index_map.hpp"

namespace spgrad::detail {

// The positions that a gather read along the middle of [outer, map's range, inner].
struct Gathered {
  std::int64_t outer, inner;
  std::shared_ptr<const IndexMap> map;
};

// A gradient that is zero but in one place.
struct Part {
  Tensor values;
  std::variant<Window, Gathered> place;
};

// The sum of the gradients that reach one tensor. Parts wait until they are worth a pass over the
// whole, so that many small slices cost their own size. Many terms are added in a wider dtype.
class GradientSum {
 public:
  void add(const Tensor& term);
  // `shape` is the whole's.
  void add(Part part, const Shape& shape);

  // This is the sum for a view that shows `window` of a tensor of this shape. Moves it into that
  // tensor's sum if that is cheaper than adding it up first.
  void move_parts_to(GradientSum& base, const Window& window, const Shape& shape);

  // Empties it. Nothing if it was empty.
  std::optional<Tensor> take();

 private:
  DType sum_dtype() const;
  void add_up_parts();

  std::optional<Tensor> total_;
  DType dtype_{};
  std::int64_t terms_ = 0;
  std::vector<Part> parts_;
  Shape shape_;
  std::int64_t waiting_elements_ = 0;
};

}  // namespace spgrad::detail
