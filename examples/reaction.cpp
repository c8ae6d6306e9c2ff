// Recovers the rate of a heat-releasing reaction in a square plate from a few thermometers.
// The temperature u obeys -div(grad u) = rate exp(u), with u = 0 on the edge: Bratu's problem.
// Each step solves that nonlinear equation with find_root, and differentiates through its root.
#include <cstdio>
#include <exception>
#include <spgrad/spgrad.hpp>
#include <string_view>
#include <vector>

using namespace spgrad;

namespace {

constexpr const char* usage = R"(Usage: %s

Recovers the rate of a reaction in a plate from noisy readings of its temperature.
)";

constexpr int side = 40;  // inner nodes along an edge
constexpr int unknowns = side * side;
constexpr double true_rate = 5;
constexpr double noise = 0.01;  // of each reading, relative to it
constexpr double learning_rate = 0.2;
constexpr int steps = 12;
constexpr Options float64{.dtype = DType::float64};

// -div(grad u) by finite differences.
CsrTensor diffusion_matrix() {
  std::vector<int> rows, cols;
  std::vector<double> weights;
  const auto add = [&](int row, int col, double weight) {
    rows.push_back(row);
    cols.push_back(col);
    weights.push_back(weight * (side + 1) * (side + 1));
  };
  for (int node = 0; node < unknowns; ++node) {
    add(node, node, 4);
    if (node % side > 0) add(node, node - 1, -1);
    if (node % side < side - 1) add(node, node + 1, -1);
    if (node >= side) add(node, node - side, -1);
    if (node < unknowns - side) add(node, node + side, -1);
  }
  return coo(rows, cols, tensor(weights), {unknowns, unknowns}).to_csr();
}

void recover() {
  const CsrTensor diffusion = diffusion_matrix();
  const auto imbalance = [&](const Tensor& u, const std::vector<Tensor>& parameters) {
    return matmul(diffusion, u) - parameters[0] * exp(u);
  };
  const auto readings = [](const Tensor& u) { return u.slice(0, side + 10, unknowns - side, 97); };

  // The reaction adds only to the Jacobian's diagonal, so the diffusion matrix has its pattern.
  Tensor u = zeros({unknowns}, float64);
  const Tensor exact = readings(find_root(imbalance, diffusion, u, {full({}, true_rate, float64)}));
  const Tensor measured = exact * (1 + noise * randn(exact.shape(), 1, float64));

  const Tensor log_rate = zeros({}, float64).requires_grad_();  // so the rate stays positive
  Sgd optimizer({log_rate}, {.lr = learning_rate});
  for (int step = 0; step <= steps; ++step) {
    u = find_root(imbalance, diffusion, u, {exp(log_rate)});  // the last root is a good guess
    const Tensor misfit = mean(pow(log(readings(u) / measured), 2));
    std::printf("step %2d: rate %.3f, misfit %6.2f%%\n", step, exp(log_rate).item<double>(),
                100 * sqrt(misfit).item<double>());
    std::fflush(stdout);
    optimizer.zero_grad();
    misfit.backward();
    optimizer.step();
  }
  std::printf("the true rate is %.3f\n", true_rate);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 1) {
    std::printf(usage, argv[0]);
    return std::string_view(argv[1]) == "--help" ? 0 : 1;
  }
  recover();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
  return 1;
}
