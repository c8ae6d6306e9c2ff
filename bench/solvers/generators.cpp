#include "generators.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <spgrad/spgrad.hpp>
#include <vector>

namespace spgrad::bench {
namespace {

// A square matrix, from entries in any order.
class Entries {
 public:
  void add(std::int32_t row, std::int32_t col, double value) {
    rows_.push_back(row);
    cols_.push_back(col);
    values_.push_back(value);
  }
  CsrTensor matrix(std::int32_t n) const {
    return coo(rows_, cols_, tensor(values_), {n, n}).to_csr();
  }

 private:
  std::vector<std::int32_t> rows_;
  std::vector<std::int32_t> cols_;
  std::vector<double> values_;
};

using Point = std::array<std::int32_t, 3>;

Point point_at(std::int32_t index, std::int32_t side) {
  return {index % side, index / side % side, index / side / side};
}

// `peclet` is the fastest flow's convection over diffusion, in one cell.
CsrTensor convection_diffusion(int dimensions, std::int32_t side, double peclet) {
  const std::int32_t n = dimensions == 2 ? side * side : side * side * side;
  const Point strides{1, side, side * side};
  Entries entries;
  for (std::int32_t row = 0; row < n; ++row) {
    const Point point = point_at(row, side);
    double diagonal = 0;
    for (int axis = 0; axis < dimensions; ++axis) {
      // No component varies along its own axis, so the flow has no divergence.
      const double across = 2.0 * point[(axis + 1) % dimensions] / (side - 1) - 1;
      const double velocity = peclet * (axis == 0 ? across : -across);
      if (point[axis] > 0) entries.add(row, row - strides[axis], -1 - std::max(velocity, 0.0));
      if (point[axis] < side - 1) {
        entries.add(row, row + strides[axis], -1 - std::max(-velocity, 0.0));
      }
      diagonal += 2 + std::abs(velocity);
    }
    entries.add(row, row, diagonal);
  }
  return entries.matrix(n);
}

std::vector<double> conductivities(std::int32_t cells, std::int32_t side, Field field) {
  std::vector<double> result(cells);
  std::mt19937 random(1);
  for (std::int32_t cell = 0; cell < cells; ++cell) {
    double wave = 1;
    for (const std::int32_t place : point_at(cell, side)) wave *= std::cos(10.0 * place / side);
    const double draw = static_cast<double>(random()) * 0x1p-31 - 1;
    result[cell] = std::pow(100.0, field == Field::smooth ? wave : draw);
  }
  return result;
}

// The integral of ∂Nₐ/∂xᵢ ∂N_b/∂xⱼ over the unit cube, where Nₐ is the shape function of corner a.
double gradient_product(const Point& a, int i, const Point& b, int j) {
  double product = 1;
  for (int axis = 0; axis < 3; ++axis) {
    const double slope_a = 2 * a[axis] - 1;
    const double slope_b = 2 * b[axis] - 1;
    if (axis == i && axis == j) {
      product *= slope_a * slope_b;
    } else if (axis == i || axis == j) {
      product *= (axis == i ? slope_a : slope_b) / 2;
    } else {
      product *= a[axis] == b[axis] ? 1.0 / 3 : 1.0 / 6;
    }
  }
  return product;
}

// Between direction i at corner a and direction j at corner b, for a Young's modulus of 1.
double element_stiffness(const Point& a, int i, const Point& b, int j) {
  constexpr double poisson_ratio = 0.3;
  constexpr double mu = 1 / (2 * (1 + poisson_ratio));
  constexpr double lambda = 2 * mu * poisson_ratio / (1 - 2 * poisson_ratio);
  double stiffness = lambda * gradient_product(a, i, b, j) + mu * gradient_product(a, j, b, i);
  for (int axis = 0; i == j && axis < 3; ++axis) {
    stiffness += mu * gradient_product(a, axis, b, axis);
  }
  return stiffness;
}

bool within(const Point& point, const Point& lowest, std::int32_t highest) {
  return point[0] >= lowest[0] && point[1] >= lowest[1] && point[2] >= lowest[2] &&
         std::ranges::max(point) <= highest;
}

Point minus(const Point& a, const Point& b) { return {a[0] - b[0], a[1] - b[1], a[2] - b[2]}; }

// The sum over the elements that hold both nodes. Its order is the same if the nodes swap, which
// keeps the matrix exactly symmetric.
double assembled_stiffness(const Point& node, int i, const Point& other, int j, std::int32_t side) {
  double sum = 0;
  for (int index = 0; index < 8; ++index) {
    const Point corner = point_at(index, 2);
    const Point element = minus(node, corner);
    const Point other_corner = minus(other, element);
    // The clamped nodes are at x = -1.
    if (within(element, {-1, 0, 0}, side - 2) && within(other_corner, {}, 1)) {
      sum += element_stiffness(corner, i, other_corner, j);
    }
  }
  return sum;
}

}  // namespace

CsrTensor poisson(int dimensions, std::int32_t side) {
  return convection_diffusion(dimensions, side, 0);
}

CsrTensor diffusion(int dimensions, std::int32_t side, Field field) {
  const std::int32_t n = dimensions == 2 ? side * side : side * side * side;
  const Point strides{1, side, side * side};
  const std::vector<double> k = conductivities(n, side, field);
  Entries entries;
  for (std::int32_t row = 0; row < n; ++row) {
    double diagonal = 0;
    for (int axis = 0; axis < dimensions; ++axis) {
      for (const int step : {-1, 1}) {
        const std::int32_t place = point_at(row, side)[axis] + step;
        const std::int32_t col = place >= 0 && place < side ? row + step * strides[axis] : row;
        const double conductance = 2 / (1 / k[row] + 1 / k[col]);
        if (col != row) entries.add(row, col, -conductance);
        diagonal += conductance;
      }
    }
    entries.add(row, row, diagonal);
  }
  return entries.matrix(n);
}

CsrTensor convection(int dimensions, std::int32_t side) {
  return convection_diffusion(dimensions, side, 2);
}

CsrTensor elasticity(std::int32_t side) {
  const std::int32_t n = 3 * side * side * side;
  Entries entries;
  for (std::int32_t row = 0; row < n; ++row) {
    const Point node = point_at(row / 3, side);
    for (int neighbour = 0; neighbour < 27; ++neighbour) {
      const Point other = minus(node, minus({1, 1, 1}, point_at(neighbour, 3)));
      if (!within(other, {}, side - 1)) continue;
      const std::int32_t first_col = 3 * (other[0] + side * (other[1] + side * other[2]));
      for (int j = 0; j < 3; ++j) {
        entries.add(row, first_col + j, assembled_stiffness(node, row % 3, other, j, side));
      }
    }
  }
  return entries.matrix(n);
}

Tensor rigid_motions(std::int32_t side) {
  const std::int32_t n = 3 * side * side * side;
  std::vector<double> motions(std::size_t{6} * n);
  for (std::int32_t row = 0; row < n; ++row) {
    const Point node = point_at(row / 3, side);
    const int axis = row % 3, next = (axis + 1) % 3, last = (axis + 2) % 3;
    double* motion = &motions[std::size_t{6} * row];
    motion[axis] = 1;
    motion[3 + next] = node[last];
    motion[3 + last] = -node[next];
  }
  return tensor(motions).reshape({n, 6});
}

CsrTensor stokes(std::int32_t side) {
  const std::int32_t faces = side * (side - 1);  // the inner ones that one velocity crosses
  // Pressure is known only up to a constant, so the last cell's is left out.
  const std::int32_t n = 2 * faces + side * side - 1;
  Entries entries;
  const auto couple = [&](std::int32_t first, std::int32_t second, double value) {
    if (second == n) return;
    entries.add(first, second, value);
    entries.add(second, first, value);
  };
  for (std::int32_t row = 0; row < 2 * faces; ++row) {
    const std::int32_t along = row % faces % (side - 1);
    const std::int32_t across = row % faces / (side - 1);
    // A wall beside the flow is half a cell away, and so drags twice as hard as a neighbour.
    const bool beside_wall = across == 0 || across == side - 1;
    entries.add(row, row, beside_wall ? 5 : 4);
    if (along < side - 2) couple(row, row + 1, -1);
    if (across < side - 1) couple(row, row + side - 1, -1);

    const bool horizontal = row < faces;
    const std::int32_t cell_behind = horizontal ? across * side + along : along * side + across;
    couple(row, 2 * faces + cell_behind, -1);
    couple(row, 2 * faces + cell_behind + (horizontal ? 1 : side), 1);
  }
  return entries.matrix(n);
}

}  // namespace spgrad::bench
