#include "trial.hpp"

#include <algorithm>
#include <utility>

#include "ceiling.hpp"

namespace spgrad::bench {
namespace {

Mode library_mode(RunMode mode) {
  if (mode == RunMode::inference) return Mode::inference;
  return mode == RunMode::no_grad ? Mode::no_grad : Mode::grad;
}

}  // namespace

Trial::Trial(const Matrix& a, const Task& task, const Platform& platform)
    : platform_(&platform), mode_(library_mode(task.mode)), problem_(a, task, platform.device()) {
  if (task.half_precision()) {
    Task wider = task;
    wider.dtype = DType::float32;
    in_float32_.emplace(a, wider, platform.device());
  }
}

Result Trial::measure(Storage layout, int threads, const Effort& effort,
                      const std::vector<Rates>& rates, RepeatBudget& budget) {
  platform_->set_threads(threads);
  std::vector<Starter> starters;
  starters.push_back({spgrad_entrant(problem_, layout, *platform_), &problem_, Side::ours});
  if (in_float32_) {
    starters.push_back(
        {spgrad_entrant(*in_float32_, layout, *platform_), &*in_float32_, Side::ours});
    starters.back().entrant.library = "float32";
  } else {
    for (Entrant& peer : platform_->peers(problem_)) {
      starters.push_back({std::move(peer), &problem_, Side::peer});
    }
  }
  const auto [timings, attempts, noisy] = race(starters, *platform_, effort, budget);

  const Matrix& a = problem_.matrix();
  const Task& task = problem_.task();
  Result result{a.name,     a.rows, a.cols, a.nnz(),          {task, layout, threads},
                timings[0], {},     {},     work_of(a, task), {}};
  result.attempts = attempts;
  result.noisy = noisy;
  if (platform_->device() == Device::cpu()) {
    result.strategy = starters.front().entrant.contender->strategy();
  }
  if (in_float32_) {
    result.in_float32 = timings[1];
  } else {
    result.peers.assign(timings.begin() + 1, timings.end());
  }
  const auto measured = std::ranges::find(rates, threads, &Rates::threads);
  if (measured != rates.end()) result.ceiling = ceiling_of(result.work, task.dtype, *measured);
  return result;
}

void start_libraries(int threads, const Platform& platform) {
  const Matrix a = generated("pruned").value();
  const Effort slight{.rounds = 1, .round_ms = 0.01};
  RepeatBudget budget;
  for (const Task& task : {Task{"", 1, 32}, Task{"layer", 1, 1}, Task{"layer", 16, 1}}) {
    Trial(a, task, platform).measure(layouts_for(task, {}).front(), threads, slight, {}, budget);
  }
}

}  // namespace spgrad::bench
