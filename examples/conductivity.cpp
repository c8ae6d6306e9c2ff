// An inverse problem: find the conductivity k of a square plate from its response to point sources.
// The potential u obeys -div(k grad u) = source, with u = 0 on the edge. Each step assembles the
// finite-element matrix, solves for all sources at once, and differentiates through both.
#include <array>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <spgrad/spgrad.hpp>
#include <string_view>
#include <vector>

#include "picture.hpp"

using namespace spgrad;

namespace {

constexpr const char* usage = R"(Usage: %s [PICTURE.png]

Recovers a plate's conductivity from noisy readings, and draws the true and the recovered field in
PICTURE.png (default: conductivity.png).
)";

constexpr int cells = 32;  // along a side
constexpr int unknowns = (cells - 1) * (cells - 1);
constexpr double noise = 0.005;     // of each reading, relative to it
constexpr double smoothing = 2e-3;  // the weight of the penalty on roughness
constexpr double learning_rate = 0.2;
constexpr int steps = 300;
constexpr Options float64{.dtype = DType::float64};

// The unknown at a node of the grid, or -1 on the edge.
int unknown_at(int x, int y) {
  const bool inside = x > 0 && x < cells && y > 0 && y < cells;
  return inside ? (y - 1) * (cells - 1) + x - 1 : -1;
}

// The unknowns on a coarser grid.
std::vector<int> lattice(int spacing) {
  std::vector<int> chosen;
  for (int y = spacing / 2; y < cells; y += spacing) {
    for (int x = spacing / 2; x < cells; x += spacing) chosen.push_back(unknown_at(x, y));
  }
  return chosen;
}

// A triplet for each pair of corners of each cell. Neighbours share corners, so positions repeat.
struct Mesh {
  CooTensor unit_stiffness;  // the matrix for k = 1
  std::vector<int> cell_of_triplet;

  // O(nnz): the pattern stays, and with it the sort and the solver's symbolic analysis.
  CooTensor assemble(const Tensor& k) const {
    const Tensor factors = index_select(k.reshape({-1}), 0, cell_of_triplet);
    return unit_stiffness.with_values(unit_stiffness.values() * factors);
  }
};

Mesh make_mesh() {
  // A bilinear element's matrix, by the steps from one corner to the other around the cell.
  constexpr std::array coupling{4.0 / 6, -1.0 / 6, -2.0 / 6, -1.0 / 6};
  std::vector<int> rows, cols, cell_of_triplet;
  std::vector<double> values;
  for (int cell = 0; cell < cells * cells; ++cell) {
    const int x = cell % cells, y = cell / cells;
    const std::array corners{unknown_at(x, y), unknown_at(x + 1, y), unknown_at(x + 1, y + 1),
                             unknown_at(x, y + 1)};
    for (int i = 0; i < 4; ++i) {
      for (int j = 0; j < 4; ++j) {
        if (corners[i] < 0 || corners[j] < 0) continue;
        rows.push_back(corners[i]);
        cols.push_back(corners[j]);
        values.push_back(coupling[std::abs(i - j)]);
        cell_of_triplet.push_back(cell);
      }
    }
  }
  return {coo(rows, cols, tensor(values), {unknowns, unknowns}), cell_of_triplet};
}

// log k: a disc that conducts well and a bar that conducts badly.
Tensor hidden_field() {
  std::vector<double> field(std::size_t{cells} * cells);
  for (int row = 0; row < cells; ++row) {
    for (int col = 0; col < cells; ++col) {
      const double x = (col + 0.5) / cells, y = (row + 0.5) / cells;
      if (std::hypot(x - 0.34, y - 0.34) < 0.19) field[row * cells + col] = 1;
      if (std::abs(x - 0.6) < 0.25 && std::abs(y - 0.72) < 0.1) field[row * cells + col] = -1;
    }
  }
  return tensor(field, {cells, cells});
}

// Total variation, rounded off at 0. It suppresses noise, but allows sharp edges.
Tensor roughness(const Tensor& field) {
  const auto along = [&](int dim) {
    const Tensor jump = field.slice(dim, 1, cells) - field.slice(dim, 0, cells - 1);
    return mean(sqrt(jump * jump + 1e-4));
  };
  return along(0) + along(1);
}

Tensor mean_square(const Tensor& x) { return mean(x * x); }

void recover(const char* picture) {
  const Mesh mesh = make_mesh();
  const Tensor sources = index_select(eye(unknowns, float64), 1, lattice(8));  // one to a column
  const std::vector<int> sensors = lattice(2);
  const auto readings = [&](const Tensor& log_k) {
    return index_select(solve(mesh.assemble(exp(log_k)), sources), 0, sensors);
  };

  const Tensor truth = hidden_field();
  const Tensor exact = readings(truth);
  const Tensor measured = exact * (1 + noise * randn(exact.shape(), 1, float64));

  const Tensor log_k = zeros({cells, cells}, float64).requires_grad_();  // so k stays positive
  Adam adam({log_k}, {.lr = learning_rate});
  for (int step = 0; step <= steps; ++step) {
    const Tensor misfit = mean_square(readings(log_k) / measured - 1);
    if (step % 25 == 0) {
      const Tensor error = mean_square(log_k - truth) / mean_square(truth);
      std::printf("step %3d: misfit %5.2f%%, field error %5.1f%%\n", step,
                  100 * sqrt(misfit).item<double>(), 100 * sqrt(error).item<double>());
      std::fflush(stdout);
    }
    if (step == steps) break;
    adam.zero_grad();
    (misfit + smoothing * roughness(log_k)).backward();
    adam.step();
  }

  write_heat_maps(picture, {truth, log_k}, -1.2, 1.2);
  std::printf("wrote %s: the true log k on the left, the recovered on the right\n", picture);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
    std::printf(usage, argv[0]);
    return std::string_view(argv[1]) == "--help" ? 0 : 1;
  }
  recover(argc == 2 ? argv[1] : "conductivity.png");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
  return 1;
}
