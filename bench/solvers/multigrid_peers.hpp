// CG with other libraries' algebraic multigrid, in one process on one thread.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "peers/peers.hpp"

namespace spgrad::bench::peers {

// Its arrays must outlive the routes.
struct MultigridProblem {
  Pattern pattern;
  const double* values;
  const double* b;
  double tolerance;               // of the residual's own norm, relative to b's
  const double* rigid_motions{};  // [n, 6], for elasticity with three unknowns at a node
};

struct MultigridRun {
  std::int64_t iterations;
  double setup_seconds, solve_seconds;
};

// A library with one choice of settings. It holds the matrix in its own format, which isn't timed.
struct MultigridRoute {
  std::string settings;
  std::function<MultigridRun(double* x)> run;
};

constexpr int max_peer_iterations = 300;

// Each is empty in a build without its library.
std::vector<MultigridRoute> boomeramg_routes(const MultigridProblem& problem);
std::vector<MultigridRoute> gamg_routes(const MultigridProblem& problem);

}  // namespace spgrad::bench::peers
