// From a matrix and a task to the results of its cases.
#pragma once

#include <optional>
#include <vector>

#include "cases.hpp"
#include "platform.hpp"
#include "problem.hpp"
#include "race.hpp"
#include "rates.hpp"
#include "results.hpp"
#include "settings.hpp"
#include "support/scoped_mode.hpp"

namespace spgrad::bench {

// What the cases of one task on one matrix share. While it lives, the thread is in the task's mode.
class Trial {
 public:
  // The matrix and the platform must outlive the trial.
  Trial(const Matrix& a, const Task& task, const Platform& platform);

  // The result has a ceiling if `rates` has the thread count.
  Result measure(Storage layout, int threads, const Effort& effort, const std::vector<Rates>& rates,
                 RepeatBudget& budget);

 private:
  const Platform* platform_;
  ScopedMode mode_;  // before the problems, so that inference has inference tensors
  Problem problem_;
  std::optional<Problem> in_float32_;  // for a task of half precision
};

// Starts the thread pools and loads each library's kernels, which no first call should pay for.
void start_libraries(int threads, const Platform& platform);

}  // namespace spgrad::bench
