// Finding the settings with which PARDISO does best on a system.
#pragma once

#include <string>

#include "peer_routes.hpp"

namespace spgrad::bench {

// Of the settings whose answers pass the checks, takes those with the fastest step. The route comes
// analysed and factorised. `tune` tries more settings, and prints each one's times. Throws
// Unsuitable if none pass.
PardisoRoute choose_pardiso(const System& system, int threads, bool tune);

// Those of a route, or the same with minimum degree if that passes and makes a first solve faster.
peers::PardisoSettings choose_first_solve(const System& system,
                                          const peers::PardisoSettings& settings);

// Such as "LDL matching refine:1".
std::string describe(const peers::PardisoSettings& settings);

// One checked step: a factorisation, a solve and an adjoint solve.
double time_pardiso_step(const System& system, PardisoRoute& route);
// One checked solve by a new solver, with its analysis.
double time_pardiso_first(const System& system, const peers::PardisoSettings& settings);

}  // namespace spgrad::bench
