// The seven-point Laplacian of a cube, cut into one box for each rank.
#pragma once

#include <mpi.h>

#include <array>
#include <cstdint>
#include <spgrad/sparse.hpp>
#include <vector>

namespace spgrad::bench {

class BoxedMesh {
 public:
  // Points are numbered box by box, as in PETSc's DMDA.
  BoxedMesh(std::int64_t side, int boxes);

  std::int64_t points() const { return starts_.back(); }
  // float64, with global column numbers: the rows of the boxes from `first` up to `end`.
  CsrTensor rows(int first, int end) const;

 private:
  using Point = std::array<std::int64_t, 3>;

  std::int64_t cut(int axis, std::int64_t part) const;
  Point place_of(int box) const;
  std::int64_t number(const Point& point) const;

  std::int64_t side_;
  std::array<int, 3> parts_{};
  std::vector<std::int64_t> starts_{0};
};

}  // namespace spgrad::bench
