#include "turns.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <spgrad/runtime.hpp>

#include "machine.hpp"
#include "quantile.hpp"
#include "stopwatch.hpp"

namespace spgrad::bench {
namespace {

constexpr double turn_seconds = 0.005;

// The mean time of a call over one turn.
double take_turn(const Runner& runner) {
  set_num_threads(runner.threads);
  let_workers_settle();
  keep_workers_off_this_core();
  // This wakes the threads and fills the caches, which matters only to a short call.
  const double first = runner.time();
  if (first > turn_seconds) return first;
  double total = 0;
  int calls = 0;
  for (; total < turn_seconds; ++calls) total += runner.time();
  return total / calls;
}

}  // namespace

std::vector<double> median_seconds(const std::vector<Runner>& runners, Rounds rounds) {
  const int threads = num_threads();
  std::vector<std::vector<double>> turns(runners.size());
  const Stopwatch watch;
  for (int round = 0; round < rounds.most; ++round) {
    if (round >= rounds.fewest && watch.seconds() > rounds.budget_seconds) break;
    for (std::size_t i = 0; i < runners.size(); ++i) turns[i].push_back(take_turn(runners[i]));
  }
  set_num_threads(threads);

  std::vector<double> medians(runners.size());
  std::ranges::transform(turns, medians.begin(), median);
  return medians;
}

void print_summary(std::string_view title, const std::vector<Ratio>& ratios, Better better) {
  if (ratios.empty()) return;
  double log_sum = 0;
  for (const Ratio& ratio : ratios) log_sum += std::log(ratio.value);
  const auto [lowest, highest] = std::ranges::minmax(ratios, {}, &Ratio::value);
  const Ratio& worst = better == Better::higher ? lowest : highest;
  fmt::print("{}: geometric mean {:.2f}, worst {:.2f} ({})\n", title,
             std::exp(log_sum / static_cast<double>(ratios.size())), worst.value, worst.matrix);
}

}  // namespace spgrad::bench
