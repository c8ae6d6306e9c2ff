// The method of measuring, for any contenders.
#pragma once

#include <vector>

#include "contender.hpp"
#include "platform.hpp"
#include "problem.hpp"
#include "results.hpp"
#include "settings.hpp"

namespace spgrad::bench {

// All the peers share one pool of OpenMP threads, and spgrad has another.
enum class Side { ours, peer };

struct Starter {
  Entrant entrant;
  Problem* problem;  // checks its results
  Side side;
};

// Times the entrants in alternating rounds and checks each round's results. Gives the best route of
// each library, in the order of entry. A wrong result on any route is that library's error.
std::vector<Timing> race(const std::vector<Starter>& starters, const Platform& platform,
                         const Effort& effort);

}  // namespace spgrad::bench
