// Tunes a cantilever beam: it reshapes the beam, without adding material, until the lowest
// frequency of vibration has doubled. The gradient comes through assembly and `eigsh`.
#include <cstdio>
#include <exception>
#include <spgrad/spgrad.hpp>
#include <string_view>
#include <vector>

using namespace spgrad;

namespace {

constexpr int elements = 40;
constexpr int unknowns = 2 * (elements + 1);  // a deflection and a slope at each node

// The sum of the elements' 4 × 4 matrices, each times its weight. The first node is clamped.
CsrTensor assemble(const std::vector<double>& element_matrix, const Tensor& weights) {
  std::vector<int> rows, cols;
  for (int element = 0; element < elements; ++element) {
    for (int entry = 0; entry < 16; ++entry) {
      rows.push_back(2 * element + entry / 4);
      cols.push_back(2 * element + entry % 4);
    }
  }
  const Tensor values = (weights.unsqueeze(1) * tensor(element_matrix)).reshape({-1});
  const CsrTensor whole = coo(rows, cols, values, {unknowns, unknowns}).to_csr();
  return whole.slice(0, 2, unknowns).slice(1, 2, unknowns);
}

// In radians for each unit of time, for Euler-Bernoulli elements and a beam of length 1.
Tensor lowest_frequency(const Tensor& thickness) {
  const CsrTensor stiffness = assemble({12, 6, -12, 6, 6, 4, -6, 2, -12, -6, 12, -6, 6, 2, -6, 4},
                                       pow(thickness * elements, 3));
  const CsrTensor mass =
      assemble({156, 22, 54, -13, 22, 4, 13, -3, 54, 13, 156, -22, -13, -3, -22, 4},
               thickness / (420 * elements));
  return sqrt(eigsh(stiffness, 1, {.mass = mass}).values.squeeze(0));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 1) {
    std::printf("Usage: %s\n\nReshapes a beam until its lowest frequency has doubled.\n", argv[0]);
    return std::string_view(argv[1]) == "--help" ? 0 : 1;
  }

  const Tensor shape = zeros({elements}, {DType::float64}).requires_grad_();
  const auto thickness = [&] { return softmax(shape) * elements; };  // positive, with a mean of 1
  const double target = 2 * lowest_frequency(thickness()).item<double>();

  Sgd optimizer({shape}, {.lr = 4});
  for (int step = 0; step <= 30; ++step) {
    const Tensor frequency = lowest_frequency(thickness());
    if (step % 5 == 0) {
      std::printf("step %2d: frequency %.4f, target %.4f\n", step, frequency.item<double>(),
                  target);
    }
    optimizer.zero_grad();
    pow(log(frequency / target), 2).backward();
    optimizer.step();
  }

  std::printf("thickness, from the clamp to the tip:");
  for (const double value : thickness().slice(0, 0, elements, 5).to_vector<double>()) {
    std::printf(" %.2f", value);
  }
  std::printf("\n");
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
