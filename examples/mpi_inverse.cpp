// An inverse problem in 3-D: find the conductivity k of a cube from its response to point sources.
// The potential u obeys -div(k grad u) = source, with u = 0 on the surface. Each MPI rank holds a
// slab of finite volumes, assembles their rows, and fits the readings that were taken there.
#include <array>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <spgrad/mpi.hpp>
#include <spgrad/spgrad.hpp>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "mpi_run.hpp"

using namespace spgrad;

namespace {

constexpr const char* usage = R"(Usage: mpiexec -n RANKS %s

Recovers a cube's conductivity from readings of the potential inside it.
)";

constexpr int side = 12;  // in cells
constexpr int cells = side * side * side;
constexpr int sources = 4;
constexpr double smoothing = 3e-3;  // the weight of the penalty on roughness
constexpr double learning_rate = 0.2;
constexpr int steps = 60;
constexpr Options float64{.dtype = DType::float64};

using Place = std::array<int, 3>;

Place place_of(int cell) { return {cell % side, cell / side % side, cell / (side * side)}; }

// The cell across one of the six faces. At the surface it is the cell itself.
int neighbour(int cell, int face) {
  constexpr std::array strides{1, side, side * side};
  const int axis = face / 2, step = face % 2 == 0 ? -1 : 1;
  const int next = place_of(cell)[axis] + step;
  return next < 0 || next == side ? cell : cell + step * strides[axis];
}

// A row for each of this rank's cells, from a function of its place and of the column.
template <class Function>
Tensor tabulate(mpi::Range mine, int columns, const Function& function) {
  std::vector<double> values;
  for (auto cell = static_cast<int>(mine.begin); cell < mine.end; ++cell) {
    for (int column = 0; column < columns; ++column)
      values.push_back(function(place_of(cell), column));
  }
  return tensor(values, {mine.size(), columns});
}

// This rank's part of the mesh. Both matrices have two triplets for each face of each of its cells:
// one for the cell, and one for its neighbour, which may be another rank's.
struct Slab {
  mpi::Matrix face_means;      // from the cells' values to their faces', [6 cells, cells]
  mpi::Matrix unit_stiffness;  // the matrix for k = 1

  // A face conducts with the geometric mean of its two cells' k.
  mpi::Matrix assemble(const Tensor& log_k_of_faces) const {
    const Tensor pairs = unit_stiffness.values().reshape({log_k_of_faces.numel(), 2});
    return unit_stiffness.with_values((exp(log_k_of_faces) * pairs).reshape({pairs.numel()}));
  }
};

Slab make_slab(mpi::Range mine) {
  std::vector<int> faces, rows, cols;
  std::vector<double> fluxes;
  for (int row = 0; row < mine.size(); ++row) {
    const int cell = static_cast<int>(mine.begin) + row;
    for (int face = 0; face < 6; ++face) {
      const int other = neighbour(cell, face);
      faces.insert(faces.end(), 2, 6 * row + face);
      rows.insert(rows.end(), 2, row);
      cols.insert(cols.end(), {cell, other});
      // The surface is half a cell away, so its flux is 2 u.
      fluxes.insert(fluxes.end(), {1.0, other == cell ? 1.0 : -1.0});
    }
  }
  const Tensor halves = full({std::ssize(faces)}, 0.5, float64);
  return {{MPI_COMM_WORLD, coo(faces, cols, halves, {6 * mine.size(), cells}), mine.size()},
          {MPI_COMM_WORLD, coo(rows, cols, tensor(fluxes), {mine.size(), cells})}};
}

// log k: a ball that conducts well and one that conducts badly.
double hidden_field(Place place, int /*column*/) {
  const auto is_near = [&](double centre) {
    const auto offset = [&](int axis) { return (place[axis] + 0.5) / side - centre; };
    return std::hypot(offset(0), offset(1), offset(2)) < 0.24;
  };
  return is_near(0.35) ? 1 : is_near(0.65) ? -1 : 0;
}

// The sources stand at the corners of a tetrahedron.
double source(Place place, int column) {
  constexpr int low = side / 4, high = side - 1 - low;
  constexpr std::array<Place, sources> corners{
      {{low, low, high}, {low, high, low}, {high, low, low}, {high, high, high}}};
  return place == corners[column] ? 1 : 0;
}

// Every fourth cell has a sensor.
double sensor(Place place, int /*column*/) {
  return place[0] % 2 == place[1] % 2 && place[1] % 2 == place[2] % 2 ? 1 : 0;
}

double over_ranks(const Tensor& x) {
  return mpi::all_reduce(MPI_COMM_WORLD, sum(x.detach())).item<double>();
}

void recover() {
  const mpi::Range mine = mpi::even_share(MPI_COMM_WORLD, cells);
  const Slab slab = make_slab(mine);
  const Tensor currents = tabulate(mine, sources, source);
  const Tensor sensors = tabulate(mine, 1, sensor);
  const double readings = sources * over_ranks(sensors);
  const auto potential = [&](const Tensor& log_k_of_faces) {
    return mpi::solve(slab.assemble(log_k_of_faces), currents,
                      {.method = Method::cg, .preconditioner = Preconditioner::amg});
  };

  const Tensor truth = tabulate(mine, 1, hidden_field);
  const Tensor measured = potential(mpi::matmul(slab.face_means, truth));

  const Tensor log_k = zeros_like(truth).requires_grad_();  // so k stays positive
  Adam adam({log_k}, {.lr = learning_rate});
  for (int step = 0; step <= steps; ++step) {
    // The objective is the sum of the ranks' losses, so each divides by the whole cube's counts.
    const Tensor on_faces = mpi::matmul(slab.face_means, log_k);
    const Tensor misfit = sum(sensors * pow(potential(on_faces) / measured - 1, 2)) / readings;
    const Tensor jumps = 2 * (on_faces.reshape({mine.size(), 6}) - log_k);
    const Tensor roughness = sum(sqrt(jumps * jumps + 1e-2)) / cells;  // total variation
    if (step % 10 == 0) {
      const double error = over_ranks(pow(log_k - truth, 2)) / over_ranks(pow(truth, 2));
      std::printf("step %2d: misfit %6.3f%%, field error %5.1f%%\n", step,
                  100 * std::sqrt(over_ranks(misfit)), 100 * std::sqrt(error));
      std::fflush(stdout);
    }
    if (step == steps) break;
    adam.zero_grad();
    (misfit + smoothing * roughness).backward();
    adam.step();
  }
}

}  // namespace

int main(int argc, char** argv) {
  return run_on_ranks(argc, argv, [&] {
    if (argc == 1) {
      recover();
    } else if (std::string_view(argv[1]) == "--help") {
      std::printf(usage, argv[0]);
    } else {
      throw std::runtime_error("it takes no arguments; see --help");
    }
    return 0;
  });
}
