// Topology optimisation: where in a box should a given amount of material go, to be stiffest under
// a load? Each element has a density from 0 to 1, and the objective is the compliance f . u, where
// K(density) u = f. Autograd gives its gradient, through the assembly and the solve.
//
// The method is SIMP with a sensitivity filter and optimality-criteria updates, as in Andreassen,
// Clausen, Schevenels, Lazarov and Sigmund, "Efficient topology optimization in MATLAB using 88
// lines of code", Structural and Multidisciplinary Optimization 43 (2011).
#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <exception>
#include <numeric>
#include <optional>
#include <spgrad/spgrad.hpp>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "elasticity.hpp"
#include "picture.hpp"

using namespace spgrad;

namespace {

constexpr const char* usage = R"(Usage: %s [OPTION...] [PICTURE.png]

Finds the stiffest design of half an MBB beam, on 60 x 20 elements, and draws it in PICTURE.png
(default: topology.png).

  --cantilever  Design a 3-D cantilever instead, on 40 x 20 x 10 elements
  --height N    Scale the mesh to N elements from top to bottom, from 2 to 60 (default: 20)
  --steps N     Stop after N steps, if the design hasn't settled by then (default: 200)
)";

constexpr double penalty = 3;            // makes a density between 0 and 1 a poor use of material
constexpr double void_modulus = 1e-9;    // above 0, so that K stays positive definite
constexpr double filter_radius = 1.5;    // in elements
constexpr double move_limit = 0.2;       // the most that a density changes in a step
constexpr double settled_change = 0.01;  // the run ends when no density changes by more
constexpr Options float64{.dtype = DType::float64};

struct Problem {
  Structure structure;
  double volume_fraction;
};

// The right half of a beam that rests on its two ends and is pressed down in the middle.
Problem mbb_beam(int height) {
  const int length = 3 * height;
  const auto is_fixed = [=](const Point& node, int axis) {
    const bool on_mirror_line = node[x_axis] == 0;
    const bool on_roller = node == Point{length, height, 0};
    return axis == x_axis ? on_mirror_line : on_roller;
  };
  const auto force = [](const Point& node, int axis) {
    return axis == y_axis && node == Point{0, 0, 0} ? 1.0 : 0.0;
  };
  return {.structure = {2, {{length, height, 1}}, is_fixed, force}, .volume_fraction = 0.5};
}

// A block that is clamped at its left end, and pulled down along the lower edge of its right end.
Problem cantilever(int height) {
  const int length = 2 * height, depth = height / 2;
  const auto is_fixed = [](const Point& node, int /*axis*/) { return node[x_axis] == 0; };
  const auto force = [=](const Point& node, int axis) {
    const bool on_edge = node[x_axis] == length && node[y_axis] == height;
    return axis == y_axis && on_edge ? 1.0 / (depth + 1) : 0.0;
  };
  return {.structure = {3, {{length, height, depth}}, is_fixed, force}, .volume_fraction = 0.3};
}

// Each row is a mean over the elements near one element, with weights that fall with distance.
CsrTensor make_filter(const Grid& elements) {
  constexpr int reach = static_cast<int>(filter_radius);
  constexpr int width = 2 * reach + 1;
  std::vector<int> rows, cols;
  std::vector<double> weights;
  for (const Point& place : Grid{{width, width, width}}.points()) {
    const Point offset = shifted(place, {-reach, -reach, -reach});
    const double distance = std::hypot(offset[x_axis], offset[y_axis], offset[z_axis]);
    if (distance >= filter_radius) continue;
    for (const Point& element : elements.points()) {
      const Point neighbour = shifted(element, offset);
      if (!elements.contains(neighbour)) continue;
      rows.push_back(elements.index_of(element));
      cols.push_back(elements.index_of(neighbour));
      weights.push_back(filter_radius - distance);
    }
  }
  const CsrTensor filter =
      coo(rows, cols, tensor(weights), {elements.size(), elements.size()}).to_csr();
  return filter / sum(filter, -1).unsqueeze(-1);
}

// The work that the load does: the less, the stiffer the structure.
Tensor compliance_of(const Mesh& mesh, const Tensor& density) {
  const Tensor moduli = void_modulus + (1 - void_modulus) * pow(density, penalty);
  const Tensor displacements = solve(mesh.stiffness(moduli), mesh.forces);
  return sum(mesh.forces * displacements);
}

// How far the compliance falls for each unit of material that is added to an element. It is
// smoothed over the element's neighbours, or else the design would turn into a checkerboard.
Tensor filtered_benefit(const CsrTensor& filter, const Tensor& density, const Tensor& gradient) {
  constexpr double least_divisor = 1e-3;
  const Tensor divisor = least_divisor + relu(density - least_divisor);
  return relu(-matmul(filter, density * gradient)) / divisor;
}

// The optimality-criteria update scales each density by sqrt(benefit / price), within its limits.
// The price of material is a Lagrange multiplier, which bisection sets to give the right volume.
Tensor next_density(const Tensor& density, const Tensor& benefit, double volume_fraction) {
  const std::vector<double> old = density.to_vector<double>();
  const std::vector<double> at_unit_price = (density * sqrt(benefit)).to_vector<double>();
  const double allowed_volume = volume_fraction * density.numel();
  std::vector<double> next(old.size());
  double low = 1e-9, high = 1e9;
  while (high > low * (1 + 1e-6)) {
    const double price = std::sqrt(low * high);
    const double scale = 1 / std::sqrt(price);
    for (std::size_t i = 0; i < old.size(); ++i) {
      const double least = std::max(old[i] - move_limit, 0.0);
      const double most = std::min(old[i] + move_limit, 1.0);
      next[i] = std::clamp(scale * at_unit_price[i], least, most);
    }
    if (std::reduce(next.begin(), next.end()) > allowed_volume) {
      low = price;
    } else {
      high = price;
    }
  }
  return tensor(next);
}

double largest(const Tensor& x) { return std::ranges::max(x.to_vector<double>()); }

// Returns the density of each element.
Tensor optimise(const Problem& problem, int max_steps) {
  using Clock = std::chrono::steady_clock;
  const Grid& elements = problem.structure.elements;
  const Mesh mesh = make_mesh(problem.structure);
  const CsrTensor filter = make_filter(elements);
  std::printf("%d elements, %d unknowns\n", elements.size(), static_cast<int>(mesh.forces.numel()));
  std::fflush(stdout);

  Tensor density = full({elements.size()}, problem.volume_fraction, float64);
  for (int step = 0; step < max_steps; ++step) {
    const auto start = Clock::now();
    const Tensor variable = density.detach().requires_grad_();
    const Tensor compliance = compliance_of(mesh, variable);
    const Tensor gradient = grad(compliance, {variable})[0];
    const Tensor benefit = filtered_benefit(filter, density, gradient);
    const Tensor next = next_density(density, benefit, problem.volume_fraction);
    const double change = largest(abs(next - density));
    density = next;

    const std::chrono::duration<double> elapsed = Clock::now() - start;
    std::printf("step %3d: compliance %9.4f, volume %.3f, change %.3f, %.3f s\n", step + 1,
                compliance.item<double>(), mean(density).item<double>(), change, elapsed.count());
    std::fflush(stdout);
    if (change <= settled_change) break;
  }
  return density;
}

void draw(const std::string& picture, const Structure& structure, const Tensor& density) {
  const auto [length, height, depth] = structure.elements.extent;
  const Tensor layers = density.reshape({depth, height, length});
  if (structure.dimensions == 2) {
    write_heat_maps(picture, {layers.select(0, 0)}, 0, 1);
    std::printf("wrote %s: the material is yellow\n", picture.c_str());
  } else {
    const Tensor front = layers.select(0, 0), middle = layers.select(0, depth / 2);
    write_heat_maps(picture, {front, middle, mean(layers, 0)}, 0, 1);
    std::printf("wrote %s: the front layer, the middle layer, and the mean of all layers\n",
                picture.c_str());
  }
}

struct Settings {
  bool help = false;
  bool cantilever = false;
  int height = 20;
  int steps = 200;
  std::optional<std::string> picture;
};

Settings parse(int argc, char** argv) {
  Settings settings;
  for (int i = 1; i < argc; ++i) {
    const std::string word = argv[i];
    const auto next_integer = [&](int least, int most) {
      const std::string_view text = ++i < argc ? argv[i] : "";
      int value = 0;
      const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
      const bool is_integer = error == std::errc() && end == text.data() + text.size();
      if (!is_integer || value < least || value > most) {
        throw std::runtime_error(word + " takes an integer from " + std::to_string(least) + " to " +
                                 std::to_string(most));
      }
      return value;
    };
    if (word == "--help" || word == "-h") {
      settings.help = true;
    } else if (word == "--cantilever") {
      settings.cantilever = true;
    } else if (word == "--height") {
      settings.height = next_integer(2, 60);
    } else if (word == "--steps") {
      settings.steps = next_integer(1, 100'000);
    } else if (word.starts_with('-') || settings.picture) {
      throw std::runtime_error("unexpected argument " + word + "; see --help");
    } else {
      settings.picture = word;
    }
  }
  return settings;
}

}  // namespace

int main(int argc, char** argv) try {
  const Settings settings = parse(argc, argv);
  if (settings.help) {
    std::printf(usage, argv[0]);
    return 0;
  }
  const int height = settings.height;
  const Problem problem = settings.cantilever ? cantilever(height) : mbb_beam(height);
  const Tensor density = optimise(problem, settings.steps);
  draw(settings.picture.value_or("topology.png"), problem.structure, density);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
  return 1;
}
