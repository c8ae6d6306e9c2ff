#include "race.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace spgrad::bench {
namespace {

// A route retires when even its best round is this many times slower than another's median.
constexpr double hopeless = 1.5;
constexpr int rounds_before_retiring = 2;

struct Lane {
  Contender* contender;
  Timing timing;
  bool retired = false;
};

// Calls for at least `duration` seconds, reading the clock only a few times. Gives a call's mean.
double seconds_per_call(Contender& contender, double duration) {
  double elapsed = contender.time(1);
  double calls = 1;
  while (elapsed < duration) {
    const double more = std::min(calls, std::ceil((duration - elapsed) / elapsed * calls));
    elapsed += contender.time(static_cast<std::int64_t>(more));
    calls += more;
  }
  return elapsed / calls;
}

// Poisoning takes long enough for workers to fall asleep, so it goes before any warm-up.
template <class Measure>
double checked_turn(Lane& lane, const Problem& problem, const Platform& platform, Measure measure) {
  lane.contender->poison();
  platform.settle();
  const double seconds = measure(*lane.contender);
  const auto wrong = problem.check(lane.contender->outputs());
  if (wrong && !lane.timing.error) {
    lane.timing.error = fmt::format("{} ({} route)", *wrong, lane.timing.route);
  }
  return seconds;
}

void retire_hopeless_routes(std::vector<Lane>& lanes) {
  for (Lane& lane : lanes) {
    const auto far_ahead = [&](const Lane& other) {
      return other.timing.library == lane.timing.library &&
             hopeless * other.timing.median() < lane.timing.fastest();
    };
    lane.retired = std::ranges::any_of(lanes, far_ahead);
  }
}

std::vector<Timing> best_routes(const std::vector<Lane>& lanes) {
  std::vector<Timing> best;
  for (const Lane& lane : lanes) {
    const auto known = std::ranges::find(best, lane.timing.library, &Timing::library);
    if (known == best.end()) {
      best.push_back(lane.timing);
      continue;
    }
    const auto error = known->error ? known->error : lane.timing.error;
    if (lane.timing.median() < known->median()) *known = lane.timing;
    known->error = error;
  }
  return best;
}

}  // namespace

std::vector<Timing> race(const Problem& problem, const std::vector<Entrant>& entrants,
                         const Platform& platform, const Effort& effort) {
  const double duration = effort.round_ms / 1000;
  const auto first_call = [](Contender& contender) { return contender.time(1); };
  const auto warm_calls = [duration](Contender& contender) {
    seconds_per_call(contender, duration / 2);  // wakes its threads and fills the caches
    return seconds_per_call(contender, duration);
  };

  std::vector<Lane> lanes;
  for (const Entrant& entrant : entrants) {
    Lane lane{entrant.contender.get(), {entrant.library, entrant.route, 0, {}, {}}};
    lane.timing.first_call = checked_turn(lane, problem, platform, first_call);
    lanes.push_back(lane);
  }
  for (int round = 0; round < effort.rounds; ++round) {
    if (round >= rounds_before_retiring) retire_hopeless_routes(lanes);
    for (Lane& lane : lanes) {
      if (lane.retired) continue;
      lane.timing.rounds.push_back(checked_turn(lane, problem, platform, warm_calls));
    }
  }
  return best_routes(lanes);
}

}  // namespace spgrad::bench
