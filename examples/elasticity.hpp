// Linear elasticity on a box of unit squares (in plane stress) or unit cubes.
#pragma once

#include <array>
#include <functional>
#include <spgrad/spgrad.hpp>
#include <vector>

// Coordinates along the axes: to the right, downwards, and into the page.
using Point = std::array<int, 3>;
enum Axis { x_axis, y_axis, z_axis };

inline Point shifted(const Point& point, const Point& by) {
  return {point[x_axis] + by[x_axis], point[y_axis] + by[y_axis], point[z_axis] + by[z_axis]};
}

// The points from the origin up to, but not including, `extent`. They are numbered x first.
struct Grid {
  Point extent;

  int size() const { return extent[x_axis] * extent[y_axis] * extent[z_axis]; }
  bool contains(const Point& point) const;
  int index_of(const Point& point) const;
  std::vector<Point> points() const;
};

// A box, how it is held, and how it is loaded. Its nodes are the corners of its elements.
struct Structure {
  int dimensions;  // 2 or 3
  Grid elements;   // in 2-D, the extent in z is 1
  std::function<bool(const Point& node, int axis)> is_fixed;
  std::function<double(const Point& node, int axis)> force;
};

// The system K u = f, whose unknowns u are the displacements that aren't fixed.
struct Mesh {
  spgrad::CsrTensor pattern;   // of K
  spgrad::CsrTensor assembly;  // [entries of K, elements]: what each element adds to each entry
  spgrad::Tensor forces;       // f

  // K for the Young's modulus of each element. It is linear in them, so its values are one sparse
  // product. The pattern stays, and with it the solver's ordering and symbolic analysis.
  spgrad::CsrTensor stiffness(const spgrad::Tensor& moduli) const {
    return pattern.with_values(matmul(assembly, moduli));
  }
};

Mesh make_mesh(const Structure& structure);
