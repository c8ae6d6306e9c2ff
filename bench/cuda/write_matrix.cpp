// spgrad-bench-matrix: see docs/benchmark.md.
#include <fmt/format.h>

#include <charconv>
#include <cstdint>
#include <spgrad/factories.hpp>
#include <spgrad/io.hpp>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "solvers/sources.hpp"
#include "support/program.hpp"
#include "support/random.hpp"

namespace spgrad::bench {
namespace {

constexpr std::string_view usage = R"(Usage: spgrad-bench-matrix MATRIX FILE

Writes a generated matrix, so that several benchmarks can read the same one. MATRIX is a system of
spgrad-bench-solvers, such as elasticity3d:36, or graph:NODES, whose degrees follow a power law with
a mean near 40.
)";

constexpr std::int32_t edges_per_node = 20;

// Chung and Lu's model, in which a node's chance falls as the square root of its rank.
CsrTensor graph(std::int32_t nodes) {
  Random random(3);
  const std::vector<std::int32_t> label = random.permutation(nodes);
  const auto draw = [&] {
    const double root = random.unit();
    return label[static_cast<std::size_t>(root * root * nodes)];
  };
  std::vector<std::int32_t> rows;
  std::vector<std::int32_t> cols;
  std::vector<double> values;
  for (std::int32_t edge = 0; edge < edges_per_node * nodes; ++edge) {
    const std::int32_t from = draw();
    const std::int32_t to = draw();
    rows.insert(rows.end(), {from, to});
    cols.insert(cols.end(), {to, from});
    values.insert(values.end(), {random.value(), random.value()});
  }
  return coo(rows, cols, tensor(values), {nodes, nodes}).to_csr();
}

CsrTensor generate(const std::string& name) {
  constexpr std::string_view prefix = "graph:";
  if (!name.starts_with(prefix)) {
    const std::vector<Source> sources = list_sources({name});
    if (sources.size() != 1) throw std::invalid_argument(name + " is not one matrix; see --help");
    return sources[0].load();
  }
  constexpr std::int32_t most = INT32_MAX / (2 * edges_per_node);
  const char* const end = name.data() + name.size();
  std::int32_t nodes = 0;
  if (std::from_chars(name.data() + prefix.size(), end, nodes).ptr != end || nodes < 1 ||
      nodes > most) {
    throw std::invalid_argument(
        fmt::format("{}: the nodes must be an integer from 1 to {}", name, most));
  }
  return graph(nodes);
}

void run(Arguments arguments) {
  if (arguments.size() != 2) throw std::invalid_argument("give a matrix and a file; see --help");
  const CsrTensor a = generate(arguments[0]);
  save(arguments[1], a);
  fmt::print("{} has {} rows and {} entries\n", arguments[0], a.shape()[0], a.nnz());
}

}  // namespace
}  // namespace spgrad::bench

int main(int argc, char** argv) {
  using namespace spgrad::bench;
  return run_program("spgrad-bench-matrix", usage, argc, argv, run);
}
