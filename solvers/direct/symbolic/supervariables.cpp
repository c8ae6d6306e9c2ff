#include "solvers/direct/symbolic/supervariables.hpp"

#include <algorithm>

namespace spgrad::detail {
namespace {

// Each is in the other's list, where the two are otherwise alike. It may miss twins whose lists
// are in different orders, as on an unsymmetric pattern.
bool is_twin_of_previous(const Graph& graph, std::int32_t vertex) {
  bool are_adjacent = false;
  const auto corresponds = [&](std::int32_t own, std::int32_t other) {
    const bool is_mutual = own == vertex - 1 && other == vertex;
    are_adjacent = are_adjacent || is_mutual;
    return own == other || is_mutual;
  };
  return std::ranges::equal(graph.neighbours_of(vertex), graph.neighbours_of(vertex - 1),
                            corresponds) &&
         are_adjacent;
}

}  // namespace

std::optional<Supervariables> Supervariables::of(const Graph& vertices) {
  Supervariables runs;
  IndexVector run_of(vertices.size());
  for (std::int32_t vertex = 0; vertex < vertices.size(); ++vertex) {
    if (vertex == 0 || !is_twin_of_previous(vertices, vertex)) runs.starts.push_back(vertex);
    if (2 * std::ssize(runs.starts) > vertices.size()) return std::nullopt;
    run_of[vertex] = static_cast<std::int32_t>(runs.starts.size()) - 1;
  }
  runs.graph.starts.push_back(0);
  for (const std::int32_t first : runs.starts) {
    for (const std::int32_t neighbour : vertices.neighbours_of(first)) {
      if (runs.starts[run_of[neighbour]] == neighbour)
        runs.graph.neighbours.push_back(run_of[neighbour]);
    }
    runs.graph.starts.push_back(static_cast<std::int32_t>(runs.graph.neighbours.size()));
  }
  runs.starts.push_back(vertices.size());
  return runs;
}

IndexVector Supervariables::expand(const IndexVector& order) const {
  IndexVector vertices;
  vertices.reserve(starts.back());
  for (const std::int32_t run : order) {
    for (std::int32_t vertex = starts[run]; vertex < starts[run + 1]; ++vertex)
      vertices.push_back(vertex);
  }
  return vertices;
}

}  // namespace spgrad::detail
