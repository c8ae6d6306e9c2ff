// A two-layer graph convolutional network, set up as in Kipf and Welling, "Semi-Supervised
// Classification with Graph Convolutional Networks" (ICLR 2017).
#include <cstdint>
#include <random>
#include <spgrad/spgrad.hpp>

#include "training.hpp"

using namespace spgrad;

namespace {

constexpr std::int64_t hidden_units = 16;
constexpr double dropout_rate = 0.5;
constexpr double learning_rate = 0.01;
constexpr double weight_decay = 5e-4;
constexpr int epochs = 200;

// D^-1/2 (A + I) D^-1/2, where D holds the row sums of A + I.
CsrTensor propagation_matrix(const CsrTensor& adjacency) {
  const CsrTensor looped = adjacency + sparse_eye(adjacency.shape()[0]);
  const Tensor scale = pow(sum(looped, -1), -0.5);
  return scale.unsqueeze(-1) * looped * scale;
}

Trial train(const Graph& graph, std::uint64_t seed) {
  std::mt19937_64 next_seed(seed);
  const CsrTensor a = propagation_matrix(graph.adjacency);
  const Tensor w1 = glorot({graph.features.shape()[1], hidden_units}, next_seed());
  const Tensor w2 = glorot({hidden_units, graph.classes}, next_seed());

  const auto logits = [&](double p) {
    const CsrTensor x = dropout(graph.features, p, next_seed());
    const Tensor hidden = dropout(relu(matmul(a, matmul(x, w1))), p, next_seed());
    return matmul(a, matmul(hidden, w2));
  };

  // Two optimisers, as only the first layer decays.
  Adam first({w1}, {.lr = learning_rate, .weight_decay = weight_decay});
  Adam second({w2}, {.lr = learning_rate});
  const double epoch_seconds = run_epochs(epochs, [&] {
    first.zero_grad();
    second.zero_grad();
    loss(logits(dropout_rate), graph.train).backward();
    first.step();
    second.step();
  });

  const InferenceMode inference;
  return {accuracy(logits(0), graph.test), epoch_seconds};
}

}  // namespace

int main(int argc, char** argv) { return run_trials(argc, argv, train); }
