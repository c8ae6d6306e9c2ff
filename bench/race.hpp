// The method of measuring, for any contenders.
#pragma once

#include <vector>

#include "contender.hpp"
#include "platform.hpp"
#include "problem.hpp"
#include "results.hpp"
#include "settings.hpp"

namespace spgrad::bench {

// Times the entrants in alternating rounds and checks each round's results. Gives the best route of
// each library, in the order of entry. A wrong result on any route is that library's error.
std::vector<Timing> race(const Problem& problem, const std::vector<Entrant>& entrants,
                         const Platform& platform, const Effort& effort);

}  // namespace spgrad::bench
