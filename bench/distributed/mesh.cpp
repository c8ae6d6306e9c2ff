#include "distributed/mesh.hpp"

#include <algorithm>
#include <spgrad/factories.hpp>

namespace spgrad::bench {

BoxedMesh::BoxedMesh(std::int64_t side, int boxes) : side_(side) {
  MPI_Dims_create(boxes, 3, parts_.data());
  for (int box = 0; box < boxes; ++box) {
    const Point place = place_of(box);
    std::int64_t size = 1;
    for (int axis = 0; axis < 3; ++axis)
      size *= cut(axis, place[axis] + 1) - cut(axis, place[axis]);
    starts_.push_back(starts_.back() + size);
  }
}

CsrTensor BoxedMesh::rows(int first, int end) const {
  const std::int64_t count = starts_[end] - starts_[first];
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int32_t> columns;
  std::vector<double> values;
  offsets.reserve(count + 1);
  columns.reserve(7 * count);
  values.reserve(7 * count);
  const auto add_row = [&](const Point& point) {
    const std::int64_t own = number(point);
    columns.push_back(static_cast<std::int32_t>(own));
    for (int neighbour = 0; neighbour < 6; ++neighbour) {
      Point next = point;
      const std::int64_t moved = next[neighbour / 2] += neighbour % 2 == 0 ? -1 : 1;
      if (moved >= 0 && moved < side_) columns.push_back(static_cast<std::int32_t>(number(next)));
    }
    std::sort(columns.begin() + offsets.back(), columns.end());
    while (values.size() < columns.size()) values.push_back(columns[values.size()] == own ? 6 : -1);
    offsets.push_back(std::ssize(columns));
  };
  for (int box = first; box < end; ++box) {
    const Point place = place_of(box);
    for (std::int64_t i = cut(0, place[0]); i < cut(0, place[0] + 1); ++i) {
      for (std::int64_t j = cut(1, place[1]); j < cut(1, place[1] + 1); ++j) {
        for (std::int64_t k = cut(2, place[2]); k < cut(2, place[2] + 1); ++k) add_row({i, j, k});
      }
    }
  }
  return csr(offsets, columns, tensor<double>(values), {count, points()});
}

std::int64_t BoxedMesh::cut(int axis, std::int64_t part) const {
  return (part * side_ + parts_[axis] - 1) / parts_[axis];
}

BoxedMesh::Point BoxedMesh::place_of(int box) const {
  return {box / parts_[2] / parts_[1], box / parts_[2] % parts_[1], box % parts_[2]};
}

std::int64_t BoxedMesh::number(const Point& point) const {
  std::int64_t box = 0;
  std::int64_t within = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const std::int64_t part = point[axis] * parts_[axis] / side_;
    box = box * parts_[axis] + part;
    within = within * (cut(axis, part + 1) - cut(axis, part)) + point[axis] - cut(axis, part);
  }
  return starts_[box] + within;
}

}  // namespace spgrad::bench
