// Note [Sweeps]. Factorisation, substitution and inversion all sweep the tree of supernodes.
// Threads take whole subtrees, and share the work within each front above those. A front's
// arithmetic is the same wherever it runs, and it takes its children in a fixed order, so the bits
// don't depend on the schedule.
#pragma once

#include <vector>

#include "solvers/direct/symbolic/analysis.hpp"

namespace spgrad::detail {

enum class Direction { upward, downward };

class Schedule {
 public:
  // The supernodes [begin, end): the subtrees of some siblings, or one front at the top.
  struct Job {
    std::int32_t begin, end;
    std::vector<int> inputs{};  // the jobs of its children
  };

  // For the threads that the caller may use now.
  explicit Schedule(const Analysis& analysis);

  int threads() const { return threads_; }
  const std::vector<Job>& jobs() const { return jobs_; }

  // Calls body(job, thread) for each job, on as many threads as `cost` is worth.
  void run(Direction direction, double cost, FunctionRef<void(int, int)> body) const;

 private:
  int threads_ = 1;
  std::vector<Job> jobs_;  // the subtrees, heaviest first; then the top, in postorder
  int subtree_jobs_ = 1;
};

}  // namespace spgrad::detail
