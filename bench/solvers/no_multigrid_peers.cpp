// Takes the place of boomeramg.cpp and gamg.cpp in a build without them.
#include "multigrid_peers.hpp"

namespace spgrad::bench::peers {

std::vector<MultigridRoute> boomeramg_routes(const MultigridProblem& /*problem*/) { return {}; }
std::vector<MultigridRoute> gamg_routes(const MultigridProblem& /*problem*/) { return {}; }

}  // namespace spgrad::bench::peers
