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

// Keeps a busy machine, on which every case is noisy, from making a run much longer.
struct RepeatBudget {
  double first_seconds = 0;   // spent on each case's first attempt
  double repeat_seconds = 0;  // and on the further ones

  bool has_room() const { return repeat_seconds < 1 + first_seconds / 4; }
};

struct Outcome {
  std::vector<Timing> timings;  // the best route of each library, in the order of entry
  int attempts = 1;
  bool noisy = false;
};

// Times the entrants in alternating rounds and checks each round's results. A wrong result on any
// route is that library's error. If the rounds are noisy it runs them all again, at most twice, and
// keeps the steadiest attempt, whoever won it.
Outcome race(const std::vector<Starter>& starters, const Platform& platform, const Effort& effort,
             RepeatBudget& budget);

}  // namespace spgrad::bench
