// Runs a Krylov method until the true residual is small. That residual is taken on the host in
// double precision, and each cycle solves for a correction from it, scaled to a norm of 1. So
// neither the scale of b nor the drift of a recurrence can reach the answer.
#include <algorithm>
#include <cmath>
#include <spgrad/factories.hpp>
#include <spgrad/modes.hpp>
#include <utility>

#include "autograd/checks.hpp"
#include "autograd/raw.hpp"
#include "sparse/solvers/factors.hpp"
#include "sparse/solvers/krylov.hpp"
#include "sparse/solvers/solver.hpp"

namespace spgrad::detail {
namespace {

using Ending = Krylov::Ending;

// Note [Heavy rows]. Where a penalty makes some rows of A and b 10³⁰ times the others, getting only
// those right meets any tolerance. So an answer must also come within this factor of the tolerance
// with every row scaled to one size. What rounding leaves in a row is disregarded for that, and
// kept out of further cycles, where it would swamp the light rows.
constexpr double balanced_slack = 100;

// What brings the rows to one size; empty if they are too alike for that to matter.
HostVector<double> balancing_weights(const SquareMatrix& matrix, bool adjoint) {
  HostVector<double> weights = matrix.row_sizes(adjoint);
  const auto [least, most] = std::ranges::minmax(weights);
  if (most <= balanced_slack * least) return {};
  for (double& weight : weights) weight = std::isnormal(weight) ? 1 / weight : 0;
  return weights;
}

Tensor widened_on_host(const Tensor& x) {
  return raw::as_dtype(raw::on_device(x, Device::cpu()), wide_dtype(x.dtype()));
}

Tensor narrowed_like(const Tensor& wide, const Tensor& like) {
  return raw::on_device(raw::as_dtype(wide, like.dtype()), like.device());
}

void apply_custom(const CustomPreconditioner& custom, bool adjoint, const Tensor& out,
                  const Tensor& r) {
  const auto& function = adjoint && custom.apply_adjoint ? custom.apply_adjoint : custom.apply;
  // A copy, which the function may keep or write to.
  const Tensor argument = raw::copy(r, r.dtype());
  const Tensor result = [&] {
    const NoGrad unrecorded;
    const OpScope users = OpScope::suspended();
    return function(argument);
  }();
  check_alike(result, r);
  if (result.shape() != r.shape()) {
    fail<ShapeError>("the preconditioner returned shape {}; return its argument's, {}",
                     result.shape(), r.shape());
  }
  backend_of(out).copy(view_of(out), view_of(result));
}

class IterativeSolver final : public Solver {
 public:
  IterativeSolver(const SquareMatrix& a, const SolveOptions& options)
      : Solver(a),
        method_(options.method),
        tolerance_(options.tolerance),
        max_iterations_(
            options.max_iterations.value_or(std::max<std::int64_t>(10 * a.size(), 1000))),
        restart_(std::min(options.restart, a.size())),
        preconditioner_(options.preconditioner) {
    a.check_finite();
    if (method_ == Method::cg) {
      if (const auto obstacle = a.why_not_positive_definite(a.dtype())) refuse_cg(*obstacle);
    }
    if (uses(Preconditioner::jacobi)) invert_diagonal();
    if (!uses(Preconditioner::incomplete)) return;
    incomplete_ = method_ == Method::cg ? incomplete_cholesky(a) : incomplete_lu(a);
    if (!incomplete_) {
      fail<SolveError>(
          "the incomplete factorisation of {} broke down, so it may be singular or indefinite; "
          "use another preconditioner",
          a.name);
    }
  }

  SolveStats solve(Column x, ConstColumn b, Task task) const override {
    const SquareMatrix& a = matrix();
    // A matrix that suits CG is its own adjoint.
    const bool flips = task.adjoint && method_ != Method::cg;
    const Tensor values = flips ? adjoint_values() : a.values;
    Krylov krylov({(flips ? a.pattern.transposed() : a.pattern).view(), view_of(values)},
                  options_of(values), preconditioning(task.adjoint));

    const Tensor residual = raw::allocate({a.size()}, options_of(a.wide_values));
    const HostVector<double> weights = balancing_weights(a, task.adjoint);
    const auto measure = [&] {
      const Column r = column_of(residual);
      Progress now{a.fit(r, b, x, task.adjoint)};
      if (!weights.empty() && is_good(now.fit)) {
        a.fit(r, b, x, task.adjoint, 4 * epsilon_of(a.dtype()));
        now.balanced = weighted_ratio(r, b, weights);
      }
      now.remaining = norm(r);
      return now;
    };

    Progress now = measure();
    std::int64_t iterations = 0;
    for (bool stalled = false; !is_good(now.fit) || now.balanced > balanced_limit();) {
      if (stalled || iterations >= max_iterations_ || !std::isfinite(now.fit.residual)) {
        give_up(task, now, iterations);
      }
      // A later cycle aims lower, to allow for the drift that has made it necessary.
      const double excess = is_good(now.fit) ? now.balanced : now.fit.residual;
      const double reduction = target() / excess / (iterations == 0 ? 1 : 2);
      const auto cycle = correct(x, residual, krylov, reduction, iterations);
      iterations += cycle.iterations;
      a.round(x);
      const Progress before = std::exchange(now, measure());
      // Only BiCGSTAB has another way to start after a breakdown.
      const bool retries = cycle.ending == Ending::broke_down && method_ == Method::bicgstab;
      stalled = !retries && now.remaining >= before.remaining && now.balanced >= before.balanced;
    }
    return {iterations, now.fit.residual};
  }

 private:
  struct Progress {
    Fit fit;
    double balanced = 0;   // see Note [Heavy rows]; taken only once `fit` is good
    double remaining = 0;  // the norm of what the next cycle would work on
  };

  bool uses(Preconditioner kind) const {
    const auto* chosen = std::get_if<Preconditioner>(&preconditioner_);
    return chosen != nullptr && *chosen == kind;
  }

  bool is_single() const { return real_dtype(matrix().dtype()) == DType::float32; }
  double target() const { return tolerance_.value_or(is_single() ? 1e-5 : 1e-10); }

  // A tolerance that the caller chose means the plain residual, so this is then only a safety net.
  double balanced_limit() const {
    return std::max(balanced_slack * target(), std::sqrt(tolerance_.value_or(0)));
  }

  bool is_good(const Fit& fit) const {
    if (fit.residual <= target()) return true;
    // By default, what rounding x alone would leave is enough, unless x has run away.
    const double rounding = epsilon_of(matrix().dtype()) * fit.cancellation;
    return !tolerance_ && fit.residual <= std::min(rounding, is_single() ? 1e-2 : 1e-6);
  }

  void invert_diagonal() {
    auto inverse = matrix().diagonal();
    const double smallest = is_single() ? 0x1p-126 : 0x1p-1022;
    for (auto& pivot : inverse) pivot = magnitude(pivot) < smallest ? 1.0 : 1.0 / pivot;
    const Tensor host = borrow(inverse.data(), {matrix().size()});
    inverse_diagonal_ = raw::on_device(raw::copy(host, matrix().dtype()), matrix().values.device());
  }

  static Tensor conjugated(const Tensor& x) {
    return is_complex(x.dtype()) ? raw::evaluate({Op::conjugate}, x) : x;
  }

  const Tensor& adjoint_values() const {
    return adjoint_values_.get([&] {
      return std::make_shared<Tensor>(
          conjugated(raw::gather(matrix().values, 0, matrix().pattern.transpose_map())));
    });
  }

  Krylov::Preconditioning preconditioning(bool adjoint) const {
    if (inverse_diagonal_) return {adjoint ? conjugated(*inverse_diagonal_) : *inverse_diagonal_};
    if (uses(Preconditioner::none)) return {};
    return {.function = [this, adjoint](const Tensor& out, const Tensor& r) {
      if (!incomplete_) {
        return apply_custom(std::get<CustomPreconditioner>(preconditioner_), adjoint, out, r);
      }
      const Tensor host = raw::copy(raw::on_device(r, Device::cpu()), wide_dtype(r.dtype()));
      incomplete_->solve(column_of(host), adjoint);
      backend_of(out).copy(view_of(out), view_of(narrowed_like(host, out)));
    }};
  }

  // Adds to x what one cycle makes of its residual.
  Krylov::Cycle correct(Column x, const Tensor& residual, Krylov& krylov, double reduction,
                        std::int64_t done) const {
    const double scale = norm(column_of(residual));
    for (double& part : column_of(residual)) part /= scale;
    const Tensor r = narrowed_like(residual, matrix().values);
    const Tensor step = raw::filled(r.shape(), options_of(r));

    Krylov::Goal goal{std::max(reduction, epsilon_of(r.dtype())), max_iterations_ - done};
    if (method_ == Method::gmres) goal.max_iterations = std::min(goal.max_iterations, restart_);
    const Krylov::Cycle cycle = method_ == Method::cg      ? krylov.cg(step, r, goal)
                                : method_ == Method::gmres ? krylov.gmres(step, r, goal)
                                                           : krylov.bicgstab(step, r, goal, done);
    if (cycle.ending == Ending::indefinite || cycle.ending == Ending::indefinite_preconditioner) {
      refuse_cg(
          fmt::format("{} is singular or not positive definite, as iteration {} has shown",
                      cycle.ending == Ending::indefinite ? matrix().name : "the preconditioner",
                      done + cycle.iterations));
    }
    const Tensor host = widened_on_host(step);
    const ConstColumn correction = column_of(host);
    for (std::size_t i = 0; i < x.size(); ++i) x[i] += scale * correction[i];
    return cycle;
  }

  [[noreturn]] static void refuse_cg(const std::string& why) {
    fail<SolveError>("{}; CG needs a symmetric positive definite one, and GMRES doesn't", why);
  }

  [[noreturn]] void give_up(Task task, const Progress& now, std::int64_t iterations) const {
    const Fit& fit = now.fit;
    const bool ran_out = iterations >= max_iterations_ && std::isfinite(fit.residual);
    fail<SolveError>(
        "{} with {} did not converge: after {} iterations of {} the relative residual{} {} {:.2e}, "
        "against a tolerance of {:.2e}; raise {}, or use a better preconditioner or a direct "
        "method",
        task.name(), matrix().name, iterations,
        method_ == Method::cg ? "CG" : (method_ == Method::gmres ? "GMRES" : "BiCGSTAB"),
        is_good(fit) ? ", with the rows scaled to one size," : "", ran_out ? "is" : "is stuck at",
        is_good(fit) ? now.balanced : fit.residual, target(),
        ran_out ? "max_iterations"
                : (method_ == Method::gmres ? "restart or the tolerance" : "the tolerance"));
  }

  Method method_;
  std::optional<double> tolerance_;
  std::int64_t max_iterations_, restart_;
  decltype(SolveOptions::preconditioner) preconditioner_;
  std::optional<Tensor> inverse_diagonal_;
  std::unique_ptr<const Factors> incomplete_;
  Lazy<Tensor> adjoint_values_;
};

}  // namespace

std::unique_ptr<const Solver> iterative_solver(const SquareMatrix& matrix,
                                               const SolveOptions& options) {
  return std::make_unique<IterativeSolver>(matrix, options);
}

}  // namespace spgrad::detail
