// One run of a Krylov recurrence for several right-hand sides. Each column has its own factors and
// its own end, but all take each step together, so that one sparse product serves them. A column
// that has ended leaves the blocks, which then get narrower.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "src/backend/vector_ops.hpp"
#include "src/core/function_ref.hpp"
#include "src/tensor/tensor_impl.hpp"

namespace spgrad::detail {

struct CycleGoal {
  double reduction;  // of the residual's norm
  std::int64_t max_iterations;
  std::int64_t patience = INT64_MAX;  // iterations without a real gain
};

enum class Ending {
  converged,   // by the recurrence's own residual
  unfinished,  // out of iterations
  drifted,     // out of patience, or the recurrence's residual has parted from the true one
  broke_down,  // on a division by zero, which another start may avoid
  diverged,    // the residual grew until rounding swamped what had been gained, or stayed up
  indefinite,
  indefinite_preconditioner,
  stagnated,  // the watcher gives these two
  stopped
};

// One column's part in a cycle.
struct Lane {
  std::int64_t column;  // where it was at first
  CycleGoal goal;
  std::int64_t iterations = 0;
  double residual = 1;  // by the recurrence
  std::optional<Ending> ending{};

  double kept_residual = 1;
  double residual_at_gain = 1;
  std::int64_t iteration_of_gain = 0;

  bool is_interrupted() const { return ending == Ending::unfinished || ending == Ending::stopped; }
  // The first reason stands.
  void end(Ending reason) { ending = ending.value_or(reason); }
};

class Cycle {
 public:
  // Sees the lanes after each iteration, and may end them.
  using Watcher = FunctionRef<void(std::span<Lane>)>;

  // Most recurrences' residuals don't fall steadily, and may rise for good. So a column that
  // doesn't converge may give an iterate whose residual is near the least that it passed. A method
  // that lowers some other norm at every step does better to give its last than none, if
  // interrupted.
  enum class Keeps { last, best, best_or_last };

  Cycle(const Tensor& like, std::span<const CycleGoal> goals, Watcher watcher, Keeps keeps);

  std::int64_t width() const { return std::ssize(lanes_); }
  Lane& operator[](std::int64_t j) { return lanes_[j]; }
  // The iterates of the lanes, at first zero.
  const Tensor& x() const { return x_; }
  // Another block of their width, uninitialised.
  Tensor new_block() const;

  // Takes the norms of the new residuals, which may end lanes.
  void note(const VectorOps::Reals& residuals);
  void note_squares(VectorOps::Reals squares);
  // Counts an iteration, and shows it to the watcher.
  void close_iteration();

  bool has_all_ended() const;
  // If not, `settle` has nothing to do, so x needn't be up to date.
  bool is_unsettled() const;
  // Puts aside the iterates that are worth keeping, and drops the lanes that have ended: from x,
  // from `blocks`, and from each list of numbers. Returns whether any lane is left.
  template <class... Lists>
  bool settle(std::span<Tensor* const> blocks, Lists&... lists) {
    if (!is_unsettled()) return true;
    (drop_ended(lists), ...);
    return settle_blocks(blocks);
  }

  // Once no lane is left: the lanes in their first order, and their iterates [n, k].
  const std::vector<Lane>& ended() const { return ended_; }
  const Tensor& result() const { return result_; }

 private:
  template <class List>
  void drop_ended(List& list) const {
    std::size_t kept = 0;
    for (std::size_t j = 0; j < lanes_.size(); ++j) {
      if (!lanes_[j].ending) std::swap(list[kept++], list[j]);
    }
  }
  bool is_worth_keeping(const Lane& lane) const;
  bool settle_blocks(std::span<Tensor* const> blocks);
  void keep_best();

  std::vector<Lane> lanes_, ended_;
  Watcher watcher_;
  Keeps keeps_;
  Tensor x_, result_;  // one tensor until a lane leaves before the others
  std::optional<Tensor> best_;
};

// Column j of a block, as a vector.
View column_view(const Tensor& block, std::int64_t j);

}  // namespace spgrad::detail
