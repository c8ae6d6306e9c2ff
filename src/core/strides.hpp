// Everything that reasons about shapes and strides. Size-1 dimensions never matter here.
#pragma once

#include <cstdint>
#include <optional>

#include "src/core/view.hpp"

namespace spgrad::detail {

// The product of a valid shape's extents.
inline std::int64_t element_count(const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) count *= extent;
  return count;
}

// A ShapeError for a negative extent, too high a rank or a count beyond 64 bits.
void check_shape(const Shape& shape);

// `dim` in [0, rank), where a negative one counts from the end; else an IndexError.
std::size_t resolve_dim(int dim, std::size_t rank);

// Likewise for an index along dimension `dim`.
std::int64_t resolve_index(std::int64_t index, std::size_t dim, std::int64_t extent);

// Python's begin:end:step over an extent, for a positive step; else an IndexError.
struct Slice {
  std::int64_t begin, count;
};
Slice resolve_slice(std::int64_t begin, std::int64_t end, std::int64_t step, std::int64_t extent);

// Entries [begin, end), and the first followed by the second.
Shape subshape(const Shape& shape, std::size_t begin, std::size_t end);
Shape join(Shape first, const Shape& second);
Shape without_dim(const Shape& shape, std::size_t dim);
Shape with_dim(const Shape& shape, std::size_t dim, std::int64_t extent);

// NumPy's rule; nothing if the two don't broadcast.
std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b);
bool broadcasts_to(const Shape& from, const Shape& to);
// The view repeated over a shape that it broadcasts to.
View broadcast(const View& view, const Shape& shape);

Shape row_major_strides(const Shape& shape);
bool is_contiguous(const View& view);
// The strides that show the view's elements with a new shape, if any do.
std::optional<Shape> reshaped_strides(const View& view, const Shape& shape);

// Whether two indices of the view name one element.
bool overlaps_itself(const View& view);
// From a view's first byte to past its last; empty if it has none.
struct Addresses {
  std::intptr_t begin = 0, end = 0;
  bool overlap(Addresses other) const { return begin < other.end && other.begin < end; }
};
Addresses addresses_of(const View& view);

// The loop over three views of one shape.
Loop make_loop(const View& first, const View& second, const View& third, std::size_t min_rank);

// A contiguous view as lines along `dim`.
Lines lines_along(const View& view, std::size_t dim);

inline Shape resized(Shape shape, std::size_t dim, std::int64_t extent) {
  shape[dim] = extent;
  return shape;
}

}  // namespace spgrad::detail
