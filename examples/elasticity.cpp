#include "elasticity.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>

using namespace spgrad;

namespace {

constexpr double poisson_ratio = 0.3;
constexpr int fixed = -1;  // in place of an unknown's number

// One displacement of one corner of an element.
struct Freedom {
  Point corner;  // each coordinate is 0 or 1
  int axis;
};

std::vector<Freedom> element_freedoms(int dimensions) {
  const Grid corners{{2, 2, dimensions == 3 ? 2 : 1}};
  std::vector<Freedom> freedoms;
  for (const Point& corner : corners.points()) {
    for (int axis = 0; axis < dimensions; ++axis) freedoms.push_back({corner, axis});
  }
  return freedoms;
}

// The integral of (dNa / dx_i) (dNb / dx_j) over an element, where Na and Nb are the shape
// functions of the corners a and b. Each is a product of x or 1 - x along every axis, so the
// integral is a product too.
double gradient_integral(const Point& a, int i, const Point& b, int j, int dimensions) {
  double integral = 1;
  for (int axis = 0; axis < dimensions; ++axis) {
    const double slope_a = a[axis] == 1 ? 1 : -1;
    const double slope_b = b[axis] == 1 ? 1 : -1;
    if (axis == i || axis == j) {
      integral *= (axis == i ? slope_a : 0.5) * (axis == j ? slope_b : 0.5);
    } else {
      integral *= a[axis] == b[axis] ? 1.0 / 3 : 1.0 / 6;
    }
  }
  return integral;
}

// An element's stiffness matrix for a Young's modulus of 1, row by row. Mirror entries take the
// same arithmetic, so it is exactly symmetric.
std::vector<double> element_matrix(int dimensions) {
  constexpr double nu = poisson_ratio;
  const double lambda = nu / ((1 + nu) * (dimensions == 2 ? 1 - nu : 1 - 2 * nu));
  const double mu = 1 / (2 * (1 + nu));
  const std::vector<Freedom> freedoms = element_freedoms(dimensions);
  std::vector<double> matrix;
  for (const Freedom& row : freedoms) {
    for (const Freedom& col : freedoms) {
      const auto integral = [&](int i, int j) {
        return gradient_integral(row.corner, i, col.corner, j, dimensions);
      };
      double entry = lambda * integral(row.axis, col.axis) + mu * integral(col.axis, row.axis);
      if (row.axis == col.axis) {
        for (int axis = 0; axis < dimensions; ++axis) entry += mu * integral(axis, axis);
      }
      matrix.push_back(entry);
    }
  }
  return matrix;
}

// Where the entry (row, col) is among the values of `a`.
std::int64_t position_of(const CsrTensor& a, int row, int col) {
  const auto offsets = a.row_offsets();
  const auto first = a.col_indices().begin();
  return std::lower_bound(first + offsets[row], first + offsets[row + 1], col) - first;
}

}  // namespace

bool Grid::contains(const Point& point) const {
  const auto inside = [&](int axis) { return point[axis] >= 0 && point[axis] < extent[axis]; };
  return inside(x_axis) && inside(y_axis) && inside(z_axis);
}

int Grid::index_of(const Point& point) const {
  return (point[z_axis] * extent[y_axis] + point[y_axis]) * extent[x_axis] + point[x_axis];
}

std::vector<Point> Grid::points() const {
  std::vector<Point> all;
  for (int z = 0; z < extent[z_axis]; ++z) {
    for (int y = 0; y < extent[y_axis]; ++y) {
      for (int x = 0; x < extent[x_axis]; ++x) all.push_back({x, y, z});
    }
  }
  return all;
}

Mesh make_mesh(const Structure& structure) {
  const int dimensions = structure.dimensions;
  Grid nodes = structure.elements;
  for (int axis = 0; axis < dimensions; ++axis) ++nodes.extent[axis];

  // Number the unknowns.
  std::vector<std::array<int, 3>> unknown_at(nodes.size(), {fixed, fixed, fixed});
  std::vector<double> forces;
  int unknowns = 0;
  for (const Point& node : nodes.points()) {
    for (int axis = 0; axis < dimensions; ++axis) {
      if (structure.is_fixed(node, axis)) continue;
      unknown_at[nodes.index_of(node)][axis] = unknowns++;
      forces.push_back(structure.force(node, axis));
    }
  }

  // List a triplet for each pair of unknowns of each element.
  const std::vector<Freedom> freedoms = element_freedoms(dimensions);
  const std::vector<double> matrix = element_matrix(dimensions);
  std::vector<int> rows, cols, elements;
  std::vector<double> values;
  for (const Point& element : structure.elements.points()) {
    std::vector<int> own(freedoms.size());
    std::ranges::transform(freedoms, own.begin(), [&](const Freedom& freedom) {
      return unknown_at[nodes.index_of(shifted(element, freedom.corner))][freedom.axis];
    });
    for (std::size_t i = 0; i < own.size(); ++i) {
      for (std::size_t j = 0; j < own.size(); ++j) {
        if (own[i] == fixed || own[j] == fixed) continue;
        rows.push_back(own[i]);
        cols.push_back(own[j]);
        elements.push_back(structure.elements.index_of(element));
        values.push_back(matrix[i * own.size() + j]);
      }
    }
  }

  // Neighbours share nodes, so several triplets add to one entry. An entry and its mirror image get
  // identical rows of the assembly matrix, which makes K exactly symmetric.
  const Tensor terms = tensor(values);
  const CsrTensor pattern = coo(rows, cols, terms, {unknowns, unknowns}).to_csr();
  std::vector<std::int64_t> entries(rows.size());
  for (std::size_t i = 0; i < rows.size(); ++i) entries[i] = position_of(pattern, rows[i], cols[i]);
  const CooTensor assembly =
      coo(entries, elements, terms, {pattern.nnz(), structure.elements.size()});
  return {pattern, assembly.to_csr(), tensor(forces)};
}
