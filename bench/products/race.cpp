#include "race.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "support/stopwatch.hpp"

namespace spgrad::bench {
namespace {

// A route is hopeless when even its best round is this many times slower than another's median.
constexpr double hopeless = 1.5;
// One round is enough to tell, if both it and the first call are this many times slower.
constexpr double plainly_hopeless = 3;
constexpr int most_attempts = 3;

struct Lane {
  const Starter* starter;
  Timing timing;
  bool retired = false;
  bool uses_peers_pool = false;  // as seen after a turn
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
double checked_turn(Lane& lane, const Platform& platform, Workers workers, Measure measure) {
  Contender& contender = *lane.starter->entrant.contender;
  contender.poison();
  platform.settle(workers);
  const double seconds = measure(contender);
  // Only after a full stop can running workers be taken for this lane's own.
  if (workers == Workers::stop) {
    lane.uses_peers_pool = lane.starter->side == Side::peer && platform.workers_running();
  }
  const auto wrong = lane.starter->problem->check(contender.outputs());
  if (wrong && !lane.timing.error) {
    lane.timing.error = fmt::format("{} ({} route)", *wrong, lane.timing.route);
  }
  return seconds;
}

// Whether `other` is so far ahead that more rounds of `lane` could not change the best peer.
bool outclassed(const Lane& lane, const Lane& other, int rounds_done, const Effort& effort) {
  if (lane.starter->side != Side::peer || other.starter->side != Side::peer) return false;
  const double gap = lane.timing.fastest() / other.timing.median();
  if (lane.timing.library != other.timing.library) {
    // Its own ratio is reported, so it needs a fair median.
    return gap > hopeless && rounds_done >= std::max(3, (effort.rounds + 1) / 2);
  }
  if (rounds_done >= 2) return gap > hopeless;
  return std::min(gap, lane.timing.first_call / other.timing.first_call) > plainly_hopeless;
}

void retire_hopeless_routes(std::vector<Lane>& lanes, int rounds_done, const Effort& effort) {
  for (Lane& lane : lanes) {
    lane.retired = std::ranges::any_of(
        lanes, [&](const Lane& other) { return outclassed(lane, other, rounds_done, effort); });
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

// The widest spread among the times that a case is judged by: ours, the best peer's and dense's.
double noise(const std::vector<Lane>& lanes) {
  double widest = 0;
  const Timing* best = nullptr;
  const Timing* best_dense = nullptr;
  const auto consider = [](const Timing*& fastest, const Timing& timing) {
    if (fastest == nullptr || timing.median() < fastest->median()) fastest = &timing;
  };
  for (const Lane& lane : lanes) {
    if (lane.starter->side == Side::ours) {
      widest = std::max(widest, lane.timing.spread());
      continue;
    }
    consider(best, lane.timing);
    if (lane.timing.library == dense_peer) consider(best_dense, lane.timing);
  }
  for (const Timing* peer : {best, best_dense}) {
    if (peer != nullptr) widest = std::max(widest, peer->spread());
  }
  return widest;
}

// Replaces any earlier rounds. Errors stay.
void run_rounds(std::vector<Lane>& lanes, const Platform& platform, const Effort& effort) {
  const double duration = effort.round_ms / 1000;
  const auto warm_calls = [duration](Contender& contender) {
    seconds_per_call(contender, duration / 2);  // wakes its threads and fills the caches
    return seconds_per_call(contender, duration);
  };

  for (Lane& lane : lanes) {
    lane.timing.rounds.clear();
    lane.retired = false;
  }
  for (int round = 0; round < effort.rounds; ++round) {
    if (round > 0) retire_hopeless_routes(lanes, round, effort);
    Side last = Side::ours;
    for (Lane& lane : lanes) {
      if (lane.retired) continue;
      // Spinning workers don't hinder a contender that is about to use them. A first call may
      // have used them for its analysis alone, so the first round looks again.
      const bool same_pool = round > 0 && last == Side::peer && lane.uses_peers_pool;
      const Workers workers = same_pool ? Workers::carry_on : Workers::stop;
      lane.timing.rounds.push_back(checked_turn(lane, platform, workers, warm_calls));
      last = lane.starter->side;
    }
  }
}

}  // namespace

Outcome race(const std::vector<Starter>& starters, const Platform& platform, const Effort& effort,
             RepeatBudget& budget) {
  const Stopwatch first_attempt;
  const auto first_call = [](Contender& contender) { return contender.time(1); };
  std::vector<Lane> lanes;
  for (const Starter& starter : starters) {
    Lane lane{&starter, {starter.entrant.library, starter.entrant.route, 0, {}, {}}};
    lane.timing.first_call = checked_turn(lane, platform, Workers::stop, first_call);
    lanes.push_back(lane);
  }
  run_rounds(lanes, platform, effort);
  budget.first_seconds += first_attempt.seconds();

  const Stopwatch repeats;
  std::vector<Lane> steadiest = lanes;
  const auto noisy = [&] { return noise(steadiest) > effort.max_spread; };
  int attempts = 1;
  for (; attempts < most_attempts && noisy() && budget.has_room(); ++attempts) {
    run_rounds(lanes, platform, effort);
    if (noise(lanes) < noise(steadiest)) steadiest = lanes;
  }
  budget.repeat_seconds += repeats.seconds();

  // A wrong result counts even if its attempt doesn't.
  for (std::size_t i = 0; i < lanes.size(); ++i) steadiest[i].timing.error = lanes[i].timing.error;
  return {best_routes(steadiest), attempts, noisy()};
}

}  // namespace spgrad::bench
