#include "src/core/strides.hpp"

#include <algorithm>
#include <cstdlib>

#include "src/core/fail.hpp"
#include "src/core/format.hpp"
#include "src/core/host_memory.hpp"

namespace spgrad::detail {
namespace {

bool repeats_an_offset(const Loop& loop) {
  HostVector<std::int64_t> offsets(loop.steps);
  for (std::int64_t i = 0; i < loop.steps; ++i) offsets[i] = loop.offsets(i, loop.rank)[0];
  std::sort(offsets.begin(), offsets.end());
  return std::adjacent_find(offsets.begin(), offsets.end()) != offsets.end();
}

}  // namespace

void check_shape(const Shape& shape) {
  if (shape.size() > max_rank) {
    fail<ShapeError>("shape {} has {} dimensions; use at most {}", shape, shape.size(), max_rank);
  }
  // Extents of 0 count as 1, so that the strides of an empty tensor fit too.
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 0) fail<ShapeError>("shape {} has a negative extent; use 0 or more", shape);
    if (__builtin_mul_overflow(count, std::max<std::int64_t>(extent, 1), &count)) {
      fail<ShapeError>("shape {} has more elements than 64 bits count; use a smaller one", shape);
    }
  }
}

std::size_t resolve_dim(int dim, std::size_t rank) {
  const auto count = static_cast<int>(rank);
  if (rank == 0) fail<IndexError>("a scalar has no dimension {}; unsqueeze it first", dim);
  if (dim < -count || dim >= count) {
    fail<IndexError>("dimension {} is out of range; use {} to {}", dim, -count, count - 1);
  }
  return dim < 0 ? dim + count : dim;
}

std::int64_t resolve_index(std::int64_t index, std::size_t dim, std::int64_t extent) {
  if (index < -extent || index >= extent) {
    fail<IndexError>("index {} is out of range for dimension {}; use one below its size, {}", index,
                     dim, extent);
  }
  return index < 0 ? index + extent : index;
}

Slice resolve_slice(std::int64_t begin, std::int64_t end, std::int64_t step, std::int64_t extent) {
  if (step < 1) fail<IndexError>("the step is {}; use 1 or more", step);
  const auto clamp = [&](std::int64_t bound) {
    return std::clamp<std::int64_t>(bound < 0 ? bound + extent : bound, 0, extent);
  };
  const std::int64_t span = clamp(end) - clamp(begin);
  return {clamp(begin), span > 0 ? (span - 1) / step + 1 : 0};
}

Shape subshape(const Shape& shape, std::size_t begin, std::size_t end) {
  return std::span<const std::int64_t>(shape.begin() + begin, shape.begin() + end);
}

Shape join(Shape first, const Shape& second) {
  for (const std::int64_t extent : second) first.push_back(extent);
  return first;
}

Shape without_dim(const Shape& shape, std::size_t dim) {
  return join(subshape(shape, 0, dim), subshape(shape, dim + 1, shape.size()));
}

Shape with_dim(const Shape& shape, std::size_t dim, std::int64_t extent) {
  return join(join(subshape(shape, 0, dim), {extent}), subshape(shape, dim, shape.size()));
}

std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b) {
  const bool a_longer = a.size() >= b.size();
  Shape result = a_longer ? a : b;
  const Shape& shorter = a_longer ? b : a;
  std::int64_t* extent = result.end() - shorter.size();
  for (const std::int64_t other : shorter) {
    if (*extent == 1) *extent = other;
    if (other != 1 && other != *extent) return std::nullopt;
    ++extent;
  }
  return result;
}

bool broadcasts_to(const Shape& from, const Shape& to) { return broadcast_shapes(from, to) == to; }

View broadcast(const View& view, const Shape& shape) {
  View result{view.data, view.dtype, shape, shape};
  const std::size_t added = shape.size() - view.shape.size();
  for (std::size_t d = 0; d < shape.size(); ++d) {
    const bool kept = d >= added && view.shape[d - added] == shape[d];
    result.strides[d] = kept ? view.strides[d - added] : 0;
  }
  return result;
}

Shape row_major_strides(const Shape& shape) {
  Shape strides = shape;
  std::int64_t stride = 1;
  for (std::size_t d = shape.size(); d-- > 0;) {
    strides[d] = stride;
    stride *= std::max<std::int64_t>(shape[d], 1);
  }
  return strides;
}

bool is_contiguous(const View& view) {
  std::int64_t expected = 1;
  bool in_order = true;
  for (std::size_t d = view.shape.size(); d-- > 0;) {
    in_order = in_order && (view.shape[d] == 1 || view.strides[d] == expected);
    expected *= view.shape[d];
  }
  return in_order || expected == 0;
}

std::optional<Shape> reshaped_strides(const View& view, const Shape& shape) {
  if (is_contiguous(view)) return row_major_strides(shape);
  // From the innermost outwards, each new extent is cut from a run of evenly spaced elements.
  Shape strides = shape;
  std::size_t next = view.shape.size();
  std::int64_t run = 1;
  std::int64_t stride = 1;
  for (std::size_t d = shape.size(); d-- > 0;) {
    while (run % shape[d] != 0) {
      if (view.shape[--next] == 1) continue;
      if (run == 1) stride = view.strides[next];
      if (view.strides[next] != run * stride) return std::nullopt;
      run *= view.shape[next];
    }
    strides[d] = stride;
    stride *= shape[d];
    run /= shape[d];
  }
  return strides;
}

bool overlaps_itself(const View& view) {
  if (is_contiguous(view)) return false;
  const Loop loop = make_loop(view, view, view, 0);
  std::int64_t reach = 0;
  for (std::size_t d = loop.rank; d-- > 0;) {
    const std::int64_t stride = std::abs(loop.dims[d].strides[0]);
    // Dimensions that interleave need not collide, and only a count can tell.
    if (stride <= reach) return stride == 0 || repeats_an_offset(loop);
    reach += stride * (loop.dims[d].extent - 1);
  }
  return false;
}

Addresses addresses_of(const View& view) {
  if (view.data == nullptr) return {};
  const std::int64_t* stride = view.strides.begin();
  std::intptr_t below = 0;
  std::intptr_t above = 1;
  for (const std::int64_t extent : view.shape) {
    if (extent == 0) return {};
    const std::intptr_t reach = (extent - 1) * *stride++;
    below += std::min<std::intptr_t>(reach, 0);
    above += std::max<std::intptr_t>(reach, 0);
  }
  const auto size = static_cast<std::intptr_t>(element_size(view.dtype));
  const auto start = reinterpret_cast<std::intptr_t>(view.data);
  return {start + below * size, start + above * size};
}

void Loop::add(const Dim& dim) {
  steps *= dim.extent;
  if (dim.extent == 1) return;
  std::size_t place = rank++;
  for (; place > 0 && std::abs(dims[place - 1].strides[0]) < std::abs(dim.strides[0]); --place) {
    dims[place] = dims[place - 1];
  }
  dims[place] = dim;
}

void Loop::simplify(std::size_t min_rank) {
  std::size_t kept = 0;
  for (std::size_t d = 0; d < rank; ++d) {
    Dim dim = dims[d];
    bool continues = kept > 0;
    for (std::size_t i = 0; continues && i < dim.strides.size(); ++i) {
      continues = dims[kept - 1].strides[i] == dim.strides[i] * dim.extent;
    }
    if (continues) dim.extent *= dims[--kept].extent;
    dims[kept++] = dim;
  }
  for (rank = kept; rank < min_rank; ++rank) {
    for (std::size_t d = rank; d > 0; --d) dims[d] = dims[d - 1];
    dims[0] = {1, {}};
  }
}

Loop make_loop(const View& first, const View& second, const View& third, std::size_t min_rank) {
  Loop loop;
  for (std::size_t d = 0; d < first.shape.size(); ++d) {
    loop.add({first.shape[d], {first.strides[d], second.strides[d], third.strides[d]}});
  }
  loop.simplify(min_rank);
  return loop;
}

Lines lines_along(const View& view, std::size_t dim) {
  const Shape& shape = view.shape;
  return {view.data, view.dtype, element_count(subshape(shape, 0, dim)), shape[dim],
          element_count(subshape(shape, dim + 1, shape.size()))};
}

}  // namespace spgrad::detail
