#include "solvers/direct/numeric/schedule.hpp"

#include <algorithm>
#include <atomic>
#include <optional>

#include "src/core/parallel.hpp"

namespace spgrad::detail {
namespace {

// The tree, cut under every supernode whose subtree is too heavy (Geist and Ng).
struct TreeCut {
  struct Subtrees {
    std::int32_t begin, end;
    double cycles;
  };
  std::vector<Subtrees> below;
  std::vector<std::int32_t> top;

  TreeCut(const Analysis& analysis, double heaviest) {
    const auto& nodes = analysis.supernodes;
    for (auto s = static_cast<std::int32_t>(nodes.size()) - 1; s >= 0;) {
      if (nodes[s].subtree_cycles > heaviest) {
        top.push_back(s--);
        continue;
      }
      Subtrees& siblings = below.emplace_back(Subtrees{s + 1, s + 1, 0});
      for (const std::int32_t parent = nodes[s].parent;
           s >= 0 && nodes[s].parent == parent &&
           siblings.cycles + nodes[s].subtree_cycles <= heaviest;
           s = siblings.begin - 1) {
        siblings.cycles += nodes[s].subtree_cycles;
        siblings.begin = nodes[s].subtree_begin;
      }
    }
    std::ranges::reverse(top);
    std::ranges::stable_sort(below, std::greater(), &Subtrees::cycles);
  }

  // Until the last thread is done.
  double cycles(const Analysis& analysis, int threads) const {
    // Further threads are this useful within a large front, and half that within one of this cost.
    constexpr double efficiency = 0.8;
    constexpr double half_efficient = 1e6;
    std::vector<double> loads(threads, 0);
    for (const Subtrees& job : below) *std::ranges::min_element(loads) += job.cycles;
    double total = std::ranges::max(loads);
    for (const std::int32_t s : top) {
      const double own = analysis.supernodes[s].cycles;
      total += own / (1 + (threads - 1) * efficiency * own / (own + half_efficient));
    }
    return total;
  }
};

}  // namespace

Schedule::Schedule(const Analysis& analysis)
    : threads_(threads_for(analysis.cycles / 4)),
      jobs_{{0, static_cast<std::int32_t>(analysis.supernodes.size())}} {
  if (threads_ == 1) return;
  std::optional<TreeCut> best;
  // A cut that gains less than this isn't worth its jobs. Large fronts use the threads anyway.
  double least_cycles = 0.9 * analysis.cycles;
  for (const double share : {1.1, 0.6, 0.3, 0.15, 0.07}) {
    TreeCut cut(analysis, share * analysis.cycles / threads_);
    const double cycles = cut.cycles(analysis, threads_);
    if (cycles >= least_cycles) continue;
    least_cycles = cycles;
    best = std::move(cut);
  }
  if (!best) return;

  jobs_.clear();
  for (const TreeCut::Subtrees& siblings : best->below)
    jobs_.push_back({siblings.begin, siblings.end});
  subtree_jobs_ = static_cast<int>(jobs_.size());
  for (const std::int32_t s : best->top) jobs_.push_back({s, s + 1});
  for (int index = 0; index < std::ssize(jobs_); ++index) {
    const std::int32_t parent = analysis.supernodes[jobs_[index].end - 1].parent;
    if (parent < 0) continue;
    const auto place = std::ranges::lower_bound(best->top, parent) - best->top.begin();
    jobs_[subtree_jobs_ + place].inputs.push_back(index);
  }
}

void Schedule::run(Direction direction, double cost, FunctionRef<void(int, int)> body) const {
  const auto count = static_cast<int>(jobs_.size());
  if (direction == Direction::downward) {
    for (int index = count - 1; index >= subtree_jobs_; --index) body(index, 0);
  }
  // Each thread starts with the job that it had last time, and may still have in its cache.
  const int threads = std::min({threads_, subtree_jobs_, threads_for(cost)});
  std::atomic<int> next = threads;
  if (threads > 0) {
    parallel(threads, [&](int thread) {
      for (int index = thread; index < subtree_jobs_; index = next++) body(index, thread);
    });
  }
  if (direction == Direction::upward) {
    for (int index = subtree_jobs_; index < count; ++index) body(index, 0);
  }
}

}  // namespace spgrad::detail
