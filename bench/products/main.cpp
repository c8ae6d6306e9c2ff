// spgrad-bench: see docs/benchmark.md.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <optional>
#include <stdexcept>
#include <utility>

#include "json_report.hpp"
#include "platform.hpp"
#include "reports/publisher.hpp"
#include "settings.hpp"
#include "support/program.hpp"
#include "support/text.hpp"
#include "table_report.hpp"
#include "trial.hpp"
#include "workloads.hpp"

namespace spgrad::bench {
namespace {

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

// The cases of one task on one matrix: each layout on each thread count.
struct Job {
  const Matrix* matrix;
  Task task;
  std::vector<Storage> layouts;
};

std::vector<Job> jobs_for(const std::vector<Matrix>& matrices, const Settings& settings) {
  std::vector<Job> jobs;
  for (const Matrix& matrix : matrices) {
    for (const Task& task : settings.tasks) {
      if (task.layer() && !looks_pruned(matrix)) continue;
      Job job{&matrix, task, layouts_for(task, settings.layouts)};
      if (!job.layouts.empty()) jobs.push_back(std::move(job));
    }
  }
  if (jobs.empty()) {
    throw std::invalid_argument(
        "no case to run: a frozen matrix can't train, and a layer needs 10,000 entries, 2% filled, "
        "in a matrix that isn't square with a full diagonal");
  }
  return jobs;
}

void complain_of_errors(const Result& result) {
  const Case& config = result.config;
  for (const std::string& error : result.errors()) {
    fmt::print(stderr, "spgrad-bench: wrong result for {} {} {}, threads {}: {}\n",
               describe(result.matrix, config.task), label(config.task.mode), label(config.layout),
               config.threads, error);
  }
}

std::vector<Result> measure_all(const std::vector<Job>& jobs, const Settings& settings,
                                const Platform& platform, const Conditions& conditions) {
  std::size_t total = 0;
  for (const Job& job : jobs) total += job.layouts.size() * settings.threads.size();
  std::vector<Result> results;
  for (const Job& job : jobs) {
    Trial trial(*job.matrix, job.task, platform);
    const auto next = [&](Storage layout, int threads) {
      const Progress progress(fmt::format("[{}/{}] {}", results.size() + 1, total,
                                          describe(job.matrix->name, job.task)));
      return trial.measure(layout, threads, settings.effort, conditions.rates);
    };
    for (const Storage layout : job.layouts) {
      for (const int threads : settings.threads) {
        results.push_back(next(layout, threads));
        if (!settings.json) print_latest_case(conditions, results);
        complain_of_errors(results.back());
      }
    }
  }
  return results;
}

// Gives whether every result was right.
bool measure_and_report(const Settings& settings, const reports::Publisher& publisher) {
  const auto platform = settings.on_gpu ? cuda_platform() : cpu_platform(settings);
  // Every file is read first, so that a bad one doesn't end a long run halfway.
  const std::vector<Matrix> matrices = [&] {
    const Progress progress("Reading the workloads");
    return load_workloads(settings.sources);
  }();
  const std::vector<Job> jobs = jobs_for(matrices, settings);
  start_libraries(std::ranges::max(settings.threads), *platform);

  Conditions conditions = platform->conditions();
  conditions.effort = settings.effort;
  conditions.rates = platform->rates(settings.threads);
  for (const Matrix& matrix : matrices) conditions.matrices.push_back(portrait_of(matrix));
  const std::vector<Result> results = measure_all(jobs, settings, *platform, conditions);
  const std::string document = json_document(conditions, results);
  if (settings.json) {
    fmt::print("{}\n", document);
  } else {
    print_summaries(conditions, results);
  }
  publisher.publish(document, settings.json ? stderr : stdout);
  return std::ranges::all_of(results, [](const Result& result) { return result.errors().empty(); });
}

void run(const Settings& settings) {
  const reports::Publisher publisher(settings.reports);
  const bool correct = settings.reports.from ? publisher.publish_saved(stdout)
                                             : measure_and_report(settings, publisher);
  if (!correct) throw WrongResult("a result was wrong");
}

}  // namespace
}  // namespace spgrad::bench

int main(int argc, char** argv) {
  using namespace spgrad::bench;
  return exit_status_of("spgrad-bench", [&] {
    if (const auto settings = parse_command_line(argc, argv)) run(*settings);
  });
}
