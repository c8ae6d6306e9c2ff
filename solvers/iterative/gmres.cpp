// Preconditioned on the right, so that what it minimises is the true residual. The iterate
// changes only once a lane has ended, so the basis can grow for several iterations before the host
// sees their sums and works out where that was.
#include <cmath>
#include <deque>

#include "solvers/iterative/krylov.hpp"

#include "src/core/interrupt.hpp"

namespace spgrad::detail {
namespace {

// The problem min ‖e₁ − H y‖, kept triangular by Givens rotations.
class HessenbergProblem {
 public:
  using Value = VectorOps::Coefficient;

  // Takes H's next column. Refuses one that depends on those before it.
  bool add(std::vector<Value> column) {
    const std::size_t k = columns_.size();
    for (std::size_t i = 0; i < k; ++i) rotations_[i].apply(column[i], column[i + 1]);
    const double length = std::hypot(std::abs(column[k]), std::abs(column[k + 1]));
    if (!is_usable_divisor(length)) return false;
    const Rotation& rotation =
        rotations_.emplace_back(Rotation{column[k] / length, column[k + 1] / length});
    column[k] = length;
    columns_.push_back(std::move(column));
    right_.emplace_back();
    rotation.apply(right_[k], right_[k + 1]);
    return true;
  }

  double residual() const { return std::abs(right_.back()); }

  std::vector<Value> solution() const {
    std::vector<Value> y(right_.begin(), right_.end() - 1);
    for (std::size_t k = y.size(); k-- > 0;) {
      y[k] /= columns_[k][k];
      for (std::size_t i = 0; i < k; ++i) y[i] -= columns_[k][i] * y[k];
    }
    return y;
  }

 private:
  struct Rotation {
    Value c, s;
    void apply(Value& a, Value& b) const {
      const Value first = std::conj(c) * a + std::conj(s) * b;
      b = c * b - s * a;
      a = first;
    }
  };

  std::vector<std::vector<Value>> columns_;
  std::vector<Rotation> rotations_;
  std::vector<Value> right_ = {1};
};

// For each basis vector, its weight in the answers of the lanes that have ended.
std::vector<VectorOps::Coefficients> weights_of_ended(Cycle& cycle,
                                                      std::span<const HessenbergProblem> problems) {
  std::vector<VectorOps::Coefficients> weights;
  for (std::int64_t j = 0; j < cycle.width(); ++j) {
    if (!cycle[j].has_ended()) continue;
    const auto y = problems[j].solution();
    weights.resize(std::max(weights.size(), y.size()));
    for (std::size_t i = 0; i < y.size(); ++i) weights[i][j] = y[i];
  }
  return weights;
}

// Takes each lane through the iterations whose sums are in `log`, as far as its end. The first of
// them began with `count` basis vectors.
void replay(Cycle& cycle, std::span<HessenbergProblem> problems, std::span<const LaneSums> log,
            std::size_t count) {
  const std::int64_t width = cycle.width();
  for (; !log.empty(); log = log.subspan(++count * width)) {
    for (std::int64_t j = 0; j < width; ++j) {
      Lane& lane = cycle[j];
      if (lane.is_over) continue;
      std::vector<VectorOps::Coefficient> column(count + 1);
      for (std::size_t i = 0; i < count; ++i) {
        const LaneSums& sums = log[i * width + j];
        column[i] = {sums.first, sums.second};
      }
      column[count] = std::sqrt(log[count * width + j].first);
      if (!problems[j].add(std::move(column))) lane.end(Ending::unfinished);
      lane.note(problems[j].residual());
      lane.close_iteration();
    }
  }
}

}  // namespace

void Krylov::gmres(Cycle& cycle, const Tensor& r) {
  Tensor spare = cycle.new_block();
  std::deque<Tensor> basis{r};
  std::vector<Tensor*> blocks{&basis.back()};
  std::vector<HessenbergProblem> problems(cycle.width());
  const auto extend_basis = [&] {
    const Tensor next = cycle.new_block();
    a_->apply(view_of(next), view_of(precondition(spare, basis.back())));
    for (const Tensor& earlier : basis) {
      poll_interrupt();
      dot(earlier, next, KrylovStep::gmres_projection);
      add(next, {&Lane::alpha, -1}, earlier);
    }
    real_dot(next, next, KrylovStep::gmres_scale);
    combine(next, {&Lane::beta}, {nullptr, 0}, next);
    blocks.push_back(&basis.emplace_back(next));
  };

  do {
    refit(spare, cycle);
    const std::size_t count = basis.size();
    do {
      extend_basis();
    } while (!cycle.count_iteration());
    replay(cycle, problems, ops_->take_log(), count);
    cycle.review();

    const auto weights = weights_of_ended(cycle, problems);
    for (std::size_t i = 0; i < weights.size(); ++i) {
      poll_interrupt();
      ops_->add_weighted(view_of(cycle.x()), weights[i], view_of(basis[i]));
    }
  } while (cycle.settle(blocks, problems));

  const Tensor& result = cycle.result();
  if (spare.shape() != result.shape()) spare = r;
  if (inverse_.diagonal || inverse_.apply)
    vectors_->copy(view_of(result), view_of(precondition(spare, result)));
}

}  // namespace spgrad::detail
