#include "graph.hpp"

#include <algorithm>
#include <fstream>
#include <functional>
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

// Visits one or more integers in [0, limit), each with its index, and returns how many there are.
std::int64_t read_integers(const std::filesystem::path& path, std::int64_t limit,
                           const std::function<void(std::int64_t, std::int64_t)>& visit) {
  std::ifstream file(path);
  if (!file) refuse(path, "cannot be opened");
  std::int64_t count = 0;
  for (; !(file >> std::ws).eof(); ++count) {
    std::int64_t value = 0;
    if (!(file >> value) || value < 0 || value >= limit) {
      refuse(path, "entry ", count + 1, " is not an integer from 0 to ", limit - 1);
    }
    visit(count, value);
  }
  if (count == 0) refuse(path, "is empty");
  return count;
}

CsrTensor normalize_rows(const CsrTensor& matrix) {
  const CsrTensor nonzero = prune(matrix);  // a row of stored zeros would give 0 / 0
  return nonzero / sum(nonzero.with_values(abs(nonzero.values())), -1).unsqueeze(-1);
}

Graph assemble(const CsrTensor& adjacency, const CsrTensor& features, std::int64_t classes,
               const Integers& labels, const Integers& train, const Integers& test) {
  const auto split = [&](const Integers& nodes) {
    return Split{tensor(nodes), index_select(tensor(labels), 0, nodes)};
  };
  return {adjacency.with_values(ones({adjacency.nnz()})), normalize_rows(features), classes,
          split(train), split(test)};
}

}  // namespace

Rows load_all_rows(const std::filesystem::path& path) {
  const CsrTensor matrix = load_csr(path, DType::float32);
  return {matrix, 0, matrix.shape()[0]};
}

Graph load_graph(const std::filesystem::path& folder,
                 Rows (*load_rows)(const std::filesystem::path&)) {
  if (!std::filesystem::is_directory(folder)) refuse(folder, "is not a folder");

  const Rows adjacency = load_rows(folder / "adjacency.mtx");
  const std::int64_t nodes = adjacency.count_of_all, columns = adjacency.held.shape()[1];
  if (columns != nodes)
    refuse(folder / "adjacency.mtx", "is ", Shape{nodes, columns}, ", not square");
  const Rows features = load_rows(folder / "features.mtx");
  if (features.count_of_all != nodes) {
    refuse(folder / "features.mtx", "has ", features.count_of_all, " rows for ", nodes, " nodes");
  }

  const std::int64_t first = adjacency.first, end = first + adjacency.held.shape()[0];
  Integers labels;
  std::int64_t classes = 0;
  const auto labelled = read_integers(folder / "labels.txt", nodes, [&](auto node, auto label) {
    classes = std::max(classes, label + 1);
    if (node >= first && node < end) labels.push_back(label);
  });
  if (labelled != nodes)
    refuse(folder / "labels.txt", "has ", labelled, " labels for ", nodes, " nodes");
  const auto read_nodes = [&](const char* name) {
    Integers held;
    read_integers(folder / name, nodes, [&](auto /*index*/, auto node) {
      if (node >= first && node < end) held.push_back(node - first);
    });
    return held;
  };
  const Integers train = read_nodes("train.txt"), test = read_nodes("test.txt");
  Graph graph = assemble(adjacency.held, features.held, classes, labels, train, test);
  graph.first_node = first;
  return graph;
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
  return assemble(citations + citations.transpose(), features, classes, labels, train, test);
}

Graph part_of(const Graph& whole, std::int64_t begin, std::int64_t end) {
  const auto part = [&](const Split& split) {
    const auto nodes = split.nodes.data<std::int64_t>();
    Integers chosen;
    for (std::int64_t i = 0; i < std::ssize(nodes); ++i) {
      if (nodes[i] >= begin && nodes[i] < end) chosen.push_back(i);
    }
    return Split{index_select(split.nodes, 0, chosen) - begin,
                 index_select(split.labels, 0, chosen)};
  };
  return {whole.adjacency.slice(0, begin, end),
          whole.features.slice(0, begin, end),
          whole.classes,
          part(whole.train),
          part(whole.test),
          begin};
}
