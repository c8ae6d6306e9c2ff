#include "solvers/iterative/krylov.hpp"

#include <cmath>
#include <spgrad/factories.hpp>

#include "solvers/square_matrix.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail {
namespace {

using Value = VectorOps::Coefficient;

bool is_usable(Value divisor) { return std::isnormal(std::abs(divisor)); }

// GMRES's least-squares problem, min ‖e₁ − H y‖, kept triangular by Givens rotations.
class LeastSquares {
 public:
  // Takes H's next column. Refuses one that depends on those before it.
  bool add(std::vector<Value> column) {
    const std::size_t k = columns_.size();
    for (std::size_t i = 0; i < k; ++i) rotations_[i].apply(column[i], column[i + 1]);
    const double length = std::hypot(std::abs(column[k]), std::abs(column[k + 1]));
    if (!is_usable(length)) return false;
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

// CG's and BiCGSTAB's residuals don't fall steadily, and may rise for good. This keeps an iterate
// whose residual is near the least so far.
class BestIterate {
 public:
  BestIterate(const VectorOps& vectors, const Tensor& x, const Tensor& spare)
      : vectors_(vectors),
        x_(view_of(x)),
        kept_(view_of(spare)),
        max_growth_(1 / std::sqrt(epsilon_of(x.dtype()))) {
    vectors_.copy(kept_, x_);
  }

  // Returns false if the iteration has diverged.
  bool note(double residual, std::int64_t iteration) {
    if (residual * gain_worth_a_copy < kept_residual_) {
      vectors_.copy(kept_, x_);
      kept_residual_ = residual;
      kept_iteration_ = iteration;
    }
    last_residual_ = residual;
    return residual < max_growth_ * kept_residual_;
  }

  std::int64_t iteration() const { return kept_iteration_; }
  bool is_worse_than_start() const { return last_residual_ > 1; }

  Krylov::Cycle end(Krylov::Ending ending, std::int64_t iterations) const {
    if (!(last_residual_ <= kept_residual_)) vectors_.copy(x_, kept_);
    return {ending, iterations};
  }

 private:
  static constexpr double gain_worth_a_copy = 8;

  const VectorOps& vectors_;
  View x_, kept_;
  double max_growth_;
  double kept_residual_ = 1;
  double last_residual_ = 1;
  std::int64_t kept_iteration_ = 0;
};

}  // namespace

Krylov::Krylov(std::unique_ptr<KrylovOperator> a, ApproximateInverse inverse, std::int64_t size,
               Options options)
    : a_(std::move(a)),
      inverse_(std::move(inverse)),
      spare_(raw::allocate({size}, options)),
      scalar_(raw::allocate({1}, options)),
      vectors_(backend_of(spare_).vector_ops(view_of(spare_), view_of(scalar_))) {}

Tensor Krylov::work(std::size_t index) {
  while (work_.size() <= index) work_.push_back(raw::allocate(spare_.shape(), options_of(spare_)));
  return work_[index];
}

const View& Krylov::precondition(const Tensor& spare, const Tensor& r) const {
  if (inverse_.diagonal) {
    vectors_->hadamard(view_of(spare), view_of(*inverse_.diagonal), view_of(r));
  } else if (inverse_.apply) {
    inverse_.apply(spare.unsqueeze(1), r.unsqueeze(1));
  } else {
    return view_of(r);
  }
  return view_of(spare);
}

Krylov::Cycle Krylov::cg(const Tensor& x, const Tensor& r, Goal goal) {
  VectorOps& v = *vectors_;
  const Tensor direction = work(0);
  const Tensor product = work(1);
  const View& p = view_of(direction);
  const View& q = view_of(product);
  // A diagonal is applied inside the passes that are made anyway.
  const View* d = inverse_.diagonal ? &view_of(*inverse_.diagonal) : nullptr;

  BestIterate best(v, x, work(2));
  v.copy(p, precondition(product, r));
  double rho = v.real_dot(view_of(r), p);
  for (std::int64_t done = 1; done <= goal.max_iterations; ++done) {
    if (rho <= 0) return best.end(Ending::indefinite_preconditioner, done);
    const double curvature = a_->apply_and_dot(q, p, v);
    if (curvature <= 0) return best.end(Ending::indefinite, done);
    const double alpha = rho / curvature;
    if (!is_usable(alpha)) return best.end(Ending::broke_down, done);

    const auto squares = v.update_residual(view_of(r), alpha, q, d);
    if (squares.plain <= goal.reduction * goal.reduction) {
      v.axpby(view_of(x), 1, view_of(x), alpha, p);
      return {Ending::converged, done};
    }
    const View& z = inverse_.apply ? precondition(product, r) : view_of(r);
    const double next = inverse_.apply ? v.real_dot(view_of(r), z) : squares.weighted;
    v.update_direction(view_of(x), p, alpha, next / rho, d, z);
    if (!best.note(std::sqrt(squares.plain), done)) return best.end(Ending::diverged, done);
    if (done - best.iteration() > goal.patience) return best.end(Ending::unfinished, done);
    rho = next;
  }
  return best.end(Ending::unfinished, goal.max_iterations);
}

Krylov::Cycle Krylov::bicgstab(const Tensor& x, const Tensor& r, Goal goal, std::uint64_t seed) {
  VectorOps& v = *vectors_;
  const Tensor shadow = seed == 0 ? raw::copy(r, r.dtype()) : randn(r.shape(), seed, options_of(r));
  const Tensor direction = work(0);
  const Tensor spare = work(1);
  const View& p = view_of(direction);
  const View ap = view_of(work(2));
  const View as = view_of(work(3));
  const View& s = view_of(r);
  // Moves x along `step`, whose product with A is `change`, and returns the residual's norm.
  const auto move = [&](Value length, const View& step, const View& change) {
    v.axpby(view_of(x), 1, view_of(x), length, step);
    v.axpby(s, 1, s, -length, change);
    return v.norm(s);
  };

  BestIterate best(v, x, work(4));
  v.copy(p, s);
  Value rho = v.dot(view_of(shadow), s);
  for (std::int64_t done = 1; done <= goal.max_iterations; ++done) {
    const View& first = precondition(spare, direction);
    a_->apply(ap, first);
    const Value alpha = rho / v.dot(view_of(shadow), ap);
    if (!is_usable(alpha)) return best.end(Ending::broke_down, done);
    const double halfway = move(alpha, first, ap);
    if (halfway <= goal.reduction) return {Ending::converged, done};
    if (!best.note(halfway, done)) return best.end(Ending::diverged, done);

    const View& second = precondition(spare, r);
    a_->apply(as, second);
    const double size = v.norm(as);
    Value omega = v.dot(as, s) / size / size;
    // The best step is 0 for a skew matrix, and would end the recurrence. Any other keeps it going.
    if (std::abs(omega) < 1e-4 * halfway / size) omega = halfway / size;
    if (!is_usable(omega)) return best.end(Ending::broke_down, done);
    const double residual = move(omega, second, as);
    if (residual <= goal.reduction) return {Ending::converged, done};
    if (!best.note(residual, done)) return best.end(Ending::diverged, done);
    if (done - best.iteration() > goal.patience) return best.end(Ending::unfinished, done);

    const Value next = v.dot(view_of(shadow), s);
    const Value beta = next / rho * (alpha / omega);
    if (!is_usable(beta)) return best.end(Ending::broke_down, done);
    v.axpby(p, 1, p, -omega, ap);
    v.axpby(p, 1, s, beta, p);
    rho = next;
  }
  // Exact arithmetic ends within n iterations. Past that, a residual that is up counts as lost.
  const bool is_lost = goal.max_iterations > r.numel() && best.is_worse_than_start();
  return best.end(is_lost ? Ending::diverged : Ending::unfinished, goal.max_iterations);
}

// Preconditioned on the right, so that what it minimises is the true residual.
Krylov::Cycle Krylov::gmres(const Tensor& x, const Tensor& r, Goal goal) {
  VectorOps& v = *vectors_;
  const Tensor spare = work(0);
  const auto basis = [&](std::size_t k) { return k == 0 ? r : work(k); };

  LeastSquares problem;
  Cycle cycle{Ending::unfinished, 0};
  while (cycle.iterations < goal.max_iterations) {
    const std::size_t k = cycle.iterations++;
    const View next = view_of(basis(k + 1));
    a_->apply(next, precondition(spare, basis(k)));
    std::vector<Value> column(k + 2);
    for (std::size_t i = 0; i <= k; ++i) {
      column[i] = v.dot(view_of(basis(i)), next);
      v.axpby(next, 1, next, -column[i], view_of(basis(i)));
    }
    const double length = v.norm(next);
    column[k + 1] = length;
    if (!problem.add(std::move(column))) break;
    if (problem.residual() <= goal.reduction) {
      cycle.ending = Ending::converged;
      break;
    }
    v.scale(next, 1 / length, next);
  }

  const std::vector<Value> y = problem.solution();
  if (y.empty()) return cycle;
  v.scale(view_of(r), y[0], view_of(r));
  for (std::size_t k = 1; k < y.size(); ++k) {
    v.axpby(view_of(r), 1, view_of(r), y[k], view_of(basis(k)));
  }
  v.axpby(view_of(x), 1, view_of(x), 1, precondition(spare, r));
  return cycle;
}

}  // namespace spgrad::detail
