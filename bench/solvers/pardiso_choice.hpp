// Finding the settings with which PARDISO does best on a system.
#pragma once

#include <string>

#include "peer_routes.hpp"

namespace spgrad::bench {

// Gives a route that is analysed and factorised, and whose answers pass the checks. Without `tune`
// it takes the first settings that pass, in the order that is usually fastest. With it, it times
// and prints them all, and takes the fastest step. Throws Unsuitable if none pass.
PardisoRoute choose_pardiso(const System& system, int threads, bool tune);

// Such as "LDL matching refine:1".
std::string describe(const peers::PardisoSettings& settings);

// One checked step: a factorisation, a solve and an adjoint solve.
double time_pardiso_step(const System& system, PardisoRoute& route);
// One checked solve by a new solver, with its analysis.
double time_pardiso_first(const System& system, const peers::PardisoSettings& settings);

}  // namespace spgrad::bench
