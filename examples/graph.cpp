#include "graph.hpp"

#include <algorithm>
#include <fstream>
#include <numeric>
#include <random>
#include <spgrad/spgrad.hpp>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

using namespace spgrad;

namespace {

using Integers = std::vector<std::int64_t>;

template <class... Parts>
[[noreturn]] void refuse(const std::filesystem::path& path, const Parts&... parts) {
  std::ostringstream message;
  ((message << path.string() << ": ") << ... << parts);
  throw std::runtime_error(message.str());
}

// One or more integers in [0, limit).
Integers read_integers(const std::filesystem::path& path, std::int64_t limit) {
  std::ifstream file(path);
  if (!file) refuse(path, "cannot be opened");
  Integers values;
  while (!(file >> std::ws).eof()) {
    std::int64_t value = 0;
    if (!(file >> value) || value < 0 || value >= limit) {
      refuse(path, "entry ", values.size() + 1, " is not an integer from 0 to ", limit - 1);
    }
    values.push_back(value);
  }
  if (values.empty()) refuse(path, "is empty");
  return values;
}

CsrTensor normalize_rows(const CsrTensor& matrix) {
  const CsrTensor nonzero = prune(matrix);  // a row of stored zeros would give 0 / 0
  return nonzero / sum(nonzero.with_values(abs(nonzero.values())), -1).unsqueeze(-1);
}

Graph assemble(const CsrTensor& adjacency, const CsrTensor& features, const Integers& labels,
               const Integers& train, const Integers& test) {
  const auto split = [&](const Integers& nodes) {
    return Split{tensor(nodes), index_select(tensor(labels), 0, nodes)};
  };
  return {adjacency.with_values(ones({adjacency.nnz()})), normalize_rows(features),
          std::ranges::max(labels) + 1, split(train), split(test)};
}

}  // namespace

Graph load_graph(const std::filesystem::path& folder) {
  if (!std::filesystem::is_directory(folder)) refuse(folder, "is not a folder");

  const CsrTensor adjacency = load_csr(folder / "adjacency.mtx", DType::float32);
  const std::int64_t nodes = adjacency.shape()[0];
  if (adjacency.shape()[1] != nodes) {
    refuse(folder / "adjacency.mtx", "is ", adjacency.shape(), ", not square");
  }
  const CsrTensor features = load_csr(folder / "features.mtx", DType::float32);
  if (features.shape()[0] != nodes) {
    refuse(folder / "features.mtx", "has ", features.shape()[0], " rows for ", nodes, " nodes");
  }
  const Integers labels = read_integers(folder / "labels.txt", nodes);
  if (std::ssize(labels) != nodes) {
    refuse(folder / "labels.txt", "has ", labels.size(), " labels for ", nodes, " nodes");
  }
  const Integers train = read_integers(folder / "train.txt", nodes);
  const Integers test = read_integers(folder / "test.txt", nodes);
  return assemble(adjacency, features, labels, train, test);
}

Graph generate_graph() {
  constexpr std::int64_t nodes = 600, words = 200, classes = 4, labelled = 80;
  std::mt19937 random(1);  // its output is standardised, unlike that of the distributions

  // Node or word i is of class i % classes. Each node picks `count` of the `choices`: with the
  // given chance from its own class, and otherwise from all.
  const auto picks = [&](std::int64_t choices, int count, unsigned own_percent) {
    Integers rows, cols;
    for (std::int64_t node = 0; node < nodes; ++node) {
      for (int i = 0; i < count; ++i) {
        const std::int64_t any = random() % choices;
        rows.push_back(node);
        cols.push_back(random() % 100 < own_percent ? any - any % classes + node % classes : any);
      }
    }
    return coo(rows, cols, ones({std::ssize(rows)}), {nodes, choices}).to_csr();
  };
  const CsrTensor citations = triu(picks(nodes, 6, 80), 1);
  const CsrTensor features = picks(words, 12, 30);

  Integers labels(nodes), train(labelled), test(nodes - labelled);
  for (std::int64_t node = 0; node < nodes; ++node) labels[node] = node % classes;
  std::iota(train.begin(), train.end(), 0);
  std::iota(test.begin(), test.end(), labelled);
  return assemble(citations + citations.transpose(), features, labels, train, test);
}
