// Scotch, rather than METIS, which reseeds `rand` and installs signal handlers.
#include <algorithm>
#include <cstdint>
#include <cstdio>
// Only after those, which it uses without including them.
#include <fmt/format.h>
#include <scotch.h>

#include "solvers/direct/symbolic/ordering.hpp"
#include "src/core/fork.hpp"

namespace spgrad::detail {
namespace {

// In Scotch's language. Vertices with the same neighbours are merged, each separator is refined by
// Fiduccia and Mattheyses's moves, and the pieces are ordered by minimum fill. Scotch's default
// takes twice as long, for more fill.
std::string strategy_text(Separators separators, double weight) {
  const std::string refine = "f{move=400,bal=0.2}";
  const std::string level_set = "g{pass=3}";
  const std::string multilevel =
      fmt::format("m{{rat=0.8,vert=100,low=h{{pass=4}}{0},asc={0}}}", refine);
  const std::string separate = separators == Separators::level_sets
                                   ? level_set + refine
                                   : fmt::format("({}|{}){}", level_set, multilevel, refine);
  const auto dissect = [&](int largest) {
    return fmt::format("n{{sep=/(vert>{})?{};,ole=f{{cmin=0,cmax=100000,frat=0}},ose=s}}", largest,
                       separate);
  };
  const int piece = std::max(30, static_cast<int>(450 / weight));
  return fmt::format("c{{rat=0.7,cpr={},unc={}}}", dissect(piece / 3), dissect(piece));
}

template <class T, int (*init)(T*), void (*exit)(T*)>
class Owned {
 public:
  Owned() { init(&object_); }
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() { exit(&object_); }

  T* get() { return &object_; }

 private:
  T object_{};
};
using ScotchGraph = Owned<SCOTCH_Graph, SCOTCH_graphInit, SCOTCH_graphExit>;

}  // namespace

std::optional<IndexVector> dissection_order(const Graph& graph, Separators separators,
                                            double weight) {
  const std::int64_t edges = std::ssize(graph.neighbours);
  // Scotch would print if it ran out of memory, so try for about as much as it takes.
  host_free(host_allocate(
      checked_bytes(4 * edges + 16 * std::int64_t{graph.size()}, sizeof(SCOTCH_Num))));
  const HostVector<SCOTCH_Num> starts(graph.starts.begin(), graph.starts.end());
  const HostVector<SCOTCH_Num> neighbours(graph.neighbours.begin(), graph.neighbours.end());
  HostVector<SCOTCH_Num> order(graph.size());
  const std::string text = strategy_text(separators, weight);

  Owned<SCOTCH_Context, SCOTCH_contextInit, SCOTCH_contextExit> context;
  Owned<SCOTCH_Strat, SCOTCH_stratInit, SCOTCH_stratExit> strategy;
  {
    const GlobalLock<SCOTCH_Context> lock;  // its parser and its first seeding use globals
    if (SCOTCH_stratGraphOrder(strategy.get(), text.c_str()) != 0) return std::nullopt;
    if (SCOTCH_contextRandomClone(context.get()) != 0) return std::nullopt;
  }
  // With a generator of its own and no threads, the order is always the same.
  SCOTCH_contextRandomSeed(context.get(), 1);
  ScotchGraph plain;
  ScotchGraph bound;
  const bool failed =
      SCOTCH_contextThreadSpawn(context.get(), 1, nullptr) != 0 ||
      SCOTCH_graphBuild(plain.get(), 0, graph.size(), starts.data(), nullptr, nullptr, nullptr,
                        static_cast<SCOTCH_Num>(edges), neighbours.data(), nullptr) != 0 ||
      SCOTCH_contextBindGraph(context.get(), plain.get(), bound.get()) != 0 ||
      SCOTCH_graphOrder(bound.get(), strategy.get(), nullptr, order.data(), nullptr, nullptr,
                        nullptr) != 0;
  if (failed) return std::nullopt;
  return IndexVector(order.begin(), order.end());
}

}  // namespace spgrad::detail
