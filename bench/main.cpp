// spgrad-bench: see docs/benchmark.md.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <exception>
#include <optional>
#include <spgrad/modes.hpp>
#include <stdexcept>
#include <utility>

#include "platform.hpp"
#include "race.hpp"
#include "report.hpp"
#include "settings.hpp"
#include "workloads.hpp"

namespace spgrad::bench {
namespace {

constexpr int exit_wrong_result = 1;
constexpr int exit_cannot_run = 2;

// While it lives, a terminal shows one line about the work in hand.
class Progress {
 public:
  explicit Progress(std::string_view text) {
    if (shown_) fmt::print(stderr, "{:.79}", text);  // a line that wraps can't be erased
  }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (shown_) static_cast<void>(std::fputs("\r\x1b[K", stderr));
  }

 private:
  bool shown_ = isatty(STDERR_FILENO) != 0;
};

class ModeGuard {
 public:
  explicit ModeGuard(RunMode mode) {
    if (mode == RunMode::inference) inference_.emplace();
    if (mode == RunMode::no_grad) no_grad_.emplace();
  }

 private:
  std::optional<InferenceMode> inference_;
  std::optional<NoGrad> no_grad_;
};

Result measure(const Problem& problem, const Case& config, const Platform& platform,
               const Effort& effort) {
  platform.set_threads(config.threads);
  std::vector<Entrant> entrants;
  entrants.push_back(spgrad_entrant(problem, config.layout, platform));
  for (Entrant& entrant : platform.peers(problem)) entrants.push_back(std::move(entrant));
  const std::vector<Timing> timings = race(problem, entrants, platform, effort);
  const Matrix& a = problem.matrix();
  return {a.name,
          a.rows,
          a.cols,
          a.nnz(),
          config,
          timings[0],
          {timings.begin() + 1, timings.end()},
          {},
          work_of(a, config.task),
          {}};
}

// Starts the thread pools and loads each library's kernels, which no first call should pay for.
void start_libraries(int threads, const Platform& platform, Effort effort) {
  effort.rounds = 1;
  const Matrix a = load_workloads({"mesh"}).front();
  const Task task{"", 1, 32};
  measure(Problem(a, task, platform.device()), {task, Storage::csr, threads}, platform, effort);
}

void complain_of_errors(const Result& result) {
  const Case& config = result.config;
  for (const std::string& error : result.errors()) {
    fmt::print(stderr, "spgrad-bench: wrong result for {} {} {}, threads {}: {}\n",
               describe(result.matrix, config.task), label(config.task.mode), label(config.layout),
               config.threads, error);
  }
}

std::vector<Result> measure_all(const std::vector<Matrix>& matrices, const Settings& settings,
                                const Platform& platform, Report& report) {
  const std::size_t total =
      matrices.size() * settings.tasks.size() * settings.layouts.size() * settings.threads.size();
  std::vector<Result> results;
  const auto next = [&](const Problem& problem, Storage layout, int threads) {
    const Progress progress(fmt::format("[{}/{}] {}", results.size() + 1, total,
                                        describe(problem.matrix().name, problem.task())));
    return measure(problem, {problem.task(), layout, threads}, platform, settings.effort);
  };
  for (const Matrix& matrix : matrices) {
    for (const Task& task : settings.tasks) {
      const ModeGuard mode(task.mode);  // first, so that inference has inference tensors
      const Problem problem(matrix, task, platform.device());
      for (const Storage layout : settings.layouts) {
        for (const int threads : settings.threads) {
          results.push_back(next(problem, layout, threads));
          report.add(results.back());
          complain_of_errors(results.back());
        }
      }
    }
  }
  return results;
}

int run(const Settings& settings) {
  const auto platform = settings.on_gpu ? cuda_platform() : cpu_platform(settings);
  // Every file is read first, so that a bad one doesn't end a long run halfway.
  const std::vector<Matrix> matrices = [&] {
    const Progress progress("Reading the workloads");
    return load_workloads(settings.sources);
  }();
  start_libraries(std::ranges::max(settings.threads), *platform, settings.effort);

  Conditions conditions = platform->conditions();
  conditions.effort = settings.effort;
  for (const Matrix& matrix : matrices) conditions.matrices.push_back(portrait_of(matrix));
  const auto report = settings.json ? json_report(conditions) : table_report(conditions);
  const std::vector<Result> results = measure_all(matrices, settings, *platform, *report);
  report->finish(summarise(results), score(results, conditions.targets));
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    throw std::runtime_error("cannot write the report");
  }
  const auto correct = [](const Result& result) { return result.errors().empty(); };
  return std::ranges::all_of(results, correct) ? 0 : exit_wrong_result;
}

}  // namespace
}  // namespace spgrad::bench

int main(int argc, char** argv) {
  try {
    const auto settings = spgrad::bench::parse_command_line(argc, argv);
    return settings ? spgrad::bench::run(*settings) : 0;
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "spgrad-bench: %s\n", error.what()));
    return spgrad::bench::exit_cannot_run;
  }
}
