// A two-layer graph attention network, after Veličković et al., "Graph Attention Networks"
// (ICLR 2018). The heads are a batch of values on one pattern, so no loop runs over them.
#include <cstdint>
#include <random>
#include <spgrad/spgrad.hpp>

#include "training.hpp"

using namespace spgrad;

namespace {

constexpr std::int64_t hidden_heads = 8;
constexpr std::int64_t units_per_head = 8;
constexpr double dropout_rate = 0.6;
constexpr double negative_slope = 0.2;
constexpr double learning_rate = 0.005;
constexpr double weight_decay = 5e-4;
constexpr int epochs = 200;

struct Attention {
  Attention(std::int64_t heads, std::int64_t in, std::int64_t out, std::mt19937_64& next_seed)
      : weight(glorot({heads, in, out}, next_seed())),
        receiver(glorot({heads, out, 1}, next_seed())),
        sender(glorot({heads, out, 1}, next_seed())) {}

  // From `x` [nodes, in], sparse or dense, to [nodes, heads × out]. The values of `edges` are 1.
  template <class Features>
  Tensor operator()(const CsrTensor& edges, const Features& x, double p,
                    std::mt19937_64& next_seed) const {
    const Tensor z = matmul(dropout(x, p, next_seed()), weight);  // [heads, nodes, out]

    // Edge (i, j) scores receiver · z[i] + sender · z[j]: one term scales rows, the other columns.
    const CsrTensor scores = edges * matmul(z, receiver) + edges * matmul(z, sender).transpose();
    const CsrTensor attention =  // [heads, nodes, nodes]
        softmax(scores.with_values(leaky_relu(scores.values(), negative_slope)));

    const Tensor mixed = matmul(dropout(attention, p, next_seed()), z);
    return mixed.transpose(0, 1).reshape({edges.shape()[0], -1});
  }

  Tensor weight;
  Tensor receiver;
  Tensor sender;
};

// x where it is positive, else exp(x) - 1.
Tensor elu(const Tensor& x) {
  const Tensor positive = relu(x);
  return positive + (exp(x - positive) - 1);
}

Trial train(const Graph& graph, std::uint64_t seed) {
  std::mt19937_64 next_seed(seed);
  const CsrTensor looped = graph.adjacency + sparse_eye(graph.adjacency.shape()[0]);
  const CsrTensor edges = looped.with_values(ones({looped.nnz()}));
  const Attention first(hidden_heads, graph.features.shape()[1], units_per_head, next_seed);
  const Attention second(1, hidden_heads * units_per_head, graph.classes, next_seed);

  const auto logits = [&](double p) {
    const Tensor hidden = elu(first(edges, graph.features, p, next_seed));
    return second(edges, hidden, p, next_seed);
  };

  Adam adam(
      {first.weight, first.receiver, first.sender, second.weight, second.receiver, second.sender},
      {.lr = learning_rate, .weight_decay = weight_decay});
  const double epoch_seconds = run_epochs(epochs, [&] {
    adam.zero_grad();
    loss(logits(dropout_rate), graph.train).backward();
    adam.step();
  });

  const InferenceMode inference;
  return {accuracy(logits(0), graph.test), epoch_seconds};
}

}  // namespace

int main(int argc, char** argv) { return run_trials(argc, argv, train); }
