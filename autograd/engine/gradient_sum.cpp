#include "autograd/engine/gradient_sum.hpp"

#include <spgrad/dense_ops.hpp>
#include <utility>

#include "autograd/engine/recorder.hpp"
#include "autograd/ops/ops.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail {
namespace {

// Moving a part, and listing one of its elements, take about as long as adding this many elements.
constexpr std::int64_t cost_of_move = 256;
constexpr std::int64_t cost_of_listing = 32;

using Place = decltype(Part::place);

void add_into(const Tensor& out, const Tensor& values, const Place& place) {
  const Backend& backend = backend_of(out);
  if (const auto* window = std::get_if<Window>(&place)) {
    const View target = window->of(view_of(out));
    return backend.elementwise({Op::add}, target, target, view_of(values));
  }
  const auto& [outer, inner, map] = std::get<Gathered>(place);
  backend.scatter({view_of(out).data, out.dtype(), outer, map->range(), inner},
                  {view_of(raw::contiguous(values)).data, out.dtype(), outer, map->size(), inner},
                  *map, true);
}

Tensor read_from(const Tensor& contiguous, const Place& place) {
  if (const auto* window = std::get_if<Window>(&place)) return view_through(contiguous, *window);
  const auto& [outer, inner, map] = std::get<Gathered>(place);
  return gather(contiguous.reshape({outer, map->range(), inner}), 1, *map);
}

std::int64_t position_of(const Place& place, std::int64_t index) {
  if (const auto* window = std::get_if<Window>(&place)) return window->position(index);
  const auto& [outer, inner, map] = std::get<Gathered>(place);
  const std::int64_t line = index / inner;
  return (line / map->size() * map->range() + (*map)[line % map->size()]) * inner + index % inner;
}

// A part of a view as one of its base, which has `range` elements; nothing if that costs too much.
std::optional<Place> place_in_base(const Part& part, const Window& view, std::int64_t range,
                                   std::int64_t budget) {
  if (const auto* inner = std::get_if<Window>(&part.place)) {
    if (auto located = view.locate(*inner)) return std::move(*located);
  }
  if (part.values.numel() > budget / cost_of_listing) return std::nullopt;
  return Gathered{1, 1, IndexMap::of(part.values.numel(), range, false, [&](std::int64_t index) {
                    return view.position(position_of(part.place, index));
                  })};
}

// The parts, and the total if there is one, as one differentiable op.
Tensor sum_of_parts(const std::vector<Part>& parts, const std::optional<Tensor>& total,
                    const Shape& shape, DType dtype) {
  std::vector<Tensor> inputs;
  std::vector<Place> places;
  for (const Part& part : parts) {
    inputs.push_back(part.values);
    places.push_back(part.place);
  }
  if (total) inputs.push_back(*total);

  Recorder op(inputs);
  const Tensor out =
      total ? raw::copy(*total, dtype) : raw::filled(shape, {dtype, inputs[0].device()});
  for (const Part& part : parts) add_into(out, raw::as_dtype(part.values, dtype), part.place);
  return op.finish(
      out, [places = std::move(places), has_total = total.has_value()](Backward& pass) {
        const Tensor g = pass.grad().contiguous();
        for (std::size_t i = 0; i < places.size(); ++i) {
          if (pass.needs(i))
            set_reduced(pass, i, read_from(g, places[i]).reshape(input_shape(pass, i)));
        }
        if (has_total) set_reduced(pass, places.size(), g);
      });
}

}  // namespace

// See Note [Long sums].
DType GradientSum::sum_dtype() const {
  if (terms_ > max_short_sum) return total_dtype(dtype_);
  return terms_ > 1 ? math_dtype(dtype_) : dtype_;
}

void GradientSum::add(const Tensor& term) {
  dtype_ = term.dtype();
  ++terms_;
  total_ = total_ ? total_->to(sum_dtype()) + term.to(sum_dtype()) : term;
}

void GradientSum::add(Part part, const Shape& shape) {
  dtype_ = part.values.dtype();
  ++terms_;
  shape_ = shape;
  waiting_elements_ += part.values.numel();
  parts_.push_back(std::move(part));
  if (waiting_elements_ >= element_count(shape)) add_up_parts();
}

void GradientSum::add_up_parts() {
  if (parts_.empty()) return;
  total_ = sum_of_parts(parts_, total_, shape_, sum_dtype());
  parts_.clear();
  waiting_elements_ = 0;
}

void GradientSum::move_parts_to(GradientSum& base, const Window& window, const Shape& shape) {
  if (total_ || parts_.empty()) return;
  const std::int64_t budget = element_count(window.shape) / std::ssize(parts_);
  if (parts_.size() > 1 && budget < cost_of_move) return;
  std::vector<Part> moved;
  for (const Part& part : parts_) {
    const auto place = place_in_base(part, window, element_count(shape), budget);
    if (!place) return;
    moved.push_back({part.values, *place});
  }
  *this = {};
  for (Part& part : moved) base.add(std::move(part), shape);
}

std::optional<Tensor> GradientSum::take() {
  add_up_parts();
  std::optional<Tensor> total;
  if (total_) total = total_->dtype() == dtype_ ? *total_ : total_->to(dtype_);
  total_.reset();
  terms_ = 0;
  return total;
}

}  // namespace spgrad::detail
