// Takes the place of the CPU's peers in a benchmark that must run on other machines. Built without
// -march=native they would run there too, but would flatter spgrad.
#include "contender.hpp"
#include "rates.hpp"

namespace spgrad::bench {

const std::vector<peers::Library>& peers::libraries() {
  static const std::vector<Library> none;
  return none;
}

void peers::set_threads(int /*count*/) {}

std::vector<Entrant> peer_entrants(const Problem& /*problem*/, const peers::Library& /*library*/) {
  return {};
}

std::vector<Rates> measure_rates(const std::vector<int>& /*thread_counts*/) { return {}; }

}  // namespace spgrad::bench
