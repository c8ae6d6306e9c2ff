// The network of gcn.cpp, on a graph whose nodes are split among MPI ranks. A rank holds its own
// nodes' edges, features and labels, and a copy of the weights.
#include <cstdint>
#include <filesystem>
#include <numeric>
#include <optional>
#include <random>
#include <spgrad/mpi.hpp>
#include <spgrad/spgrad.hpp>
#include <vector>

#include "mpi_run.hpp"
#include "training.hpp"

using namespace spgrad;

namespace {

constexpr std::int64_t hidden_units = 16;
constexpr double dropout_rate = 0.5;
constexpr double learning_rate = 0.01;
constexpr double weight_decay = 5e-4;
constexpr int epochs = 200;

std::int64_t over_ranks(std::int64_t count) {
  return mpi::all_reduce(MPI_COMM_WORLD, full({}, count, {DType::int64})).item<std::int64_t>();
}

Rows load_my_rows(const std::filesystem::path& path) {
  const CsrTensor mine = mpi::load_rows(MPI_COMM_WORLD, path, DType::float32);
  const std::int64_t all = over_ranks(mine.shape()[0]);
  return {mine, mpi::even_share(MPI_COMM_WORLD, all).begin, all};
}

Graph my_part(const std::optional<std::filesystem::path>& folder) {
  if (folder) return load_graph(*folder, load_my_rows);
  const Graph small = generate_graph();
  const mpi::Range mine = mpi::even_share(MPI_COMM_WORLD, small.adjacency.shape()[0]);
  return part_of(small, mine.begin, mine.end);
}

// This rank's rows of A + I.
CsrTensor with_loops(const Graph& graph) {
  std::vector<std::int64_t> rows(graph.adjacency.shape()[0]), nodes(rows.size());
  std::iota(rows.begin(), rows.end(), 0);
  std::iota(nodes.begin(), nodes.end(), graph.first_node);
  const CooTensor loops = coo(rows, nodes, ones({std::ssize(rows)}), graph.adjacency.shape());
  return graph.adjacency + loops.to_csr();
}

Trial train(const Graph& graph, std::uint64_t seed) {
  // D^-1/2 (A + I) D^-1/2 x. Scaling x, rather than the matrix, needs no other rank's degrees.
  const CsrTensor looped = with_loops(graph);
  const mpi::Matrix a(MPI_COMM_WORLD, looped);
  const Tensor scale = pow(sum(looped, -1), -0.5).unsqueeze(-1);
  const auto propagate = [&](const Tensor& x) { return scale * mpi::matmul(a, scale * x); };

  // The copies start alike and get the same gradients, so they stay alike.
  std::mt19937_64 next_seed(seed);
  const Tensor w1 = glorot({graph.features.shape()[1], hidden_units}, next_seed());
  const Tensor w2 = glorot({hidden_units, graph.classes}, next_seed());

  const auto logits = [&](double p) {
    const CsrTensor x = dropout(graph.features, p, next_seed() + my_rank());
    const Tensor hidden = relu(propagate(matmul(x, mpi::replicated(MPI_COMM_WORLD, w1))));
    const Tensor kept = dropout(hidden, p, next_seed() + my_rank());
    return propagate(matmul(kept, mpi::replicated(MPI_COMM_WORLD, w2)));
  };

  // The objective is the sum of the ranks' losses, so each mean counts by its share of the labels.
  const std::int64_t labelled = graph.train.nodes.numel();
  const double share = static_cast<double>(labelled) / static_cast<double>(over_ranks(labelled));

  Adam first({w1}, {.lr = learning_rate, .weight_decay = weight_decay});
  Adam second({w2}, {.lr = learning_rate});
  const double epoch_seconds = run_epochs(epochs, [&] {
    first.zero_grad();
    second.zero_grad();
    const Tensor scores = logits(dropout_rate);
    // A rank without labels has no loss, but the others' gradients still pass through it.
    (labelled > 0 ? share * loss(scores, graph.train) : zeros({})).backward();
    first.step();
    second.step();
  });

  const NoGrad evaluation;
  const auto right = static_cast<double>(over_ranks(hits(logits(0), graph.test)));
  return {right / static_cast<double>(over_ranks(graph.test.nodes.numel())), epoch_seconds};
}

}  // namespace

int main(int argc, char** argv) {
  return run_on_ranks(argc, argv, [&] { return run_trials(argc, argv, train, my_part); });
}
