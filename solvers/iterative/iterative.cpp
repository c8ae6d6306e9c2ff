// Runs a Krylov method until the stopping rule is met. The iterate stays on the host in double
// precision, and each cycle solves for a correction from its true residual, scaled to a norm of 1.
// So neither the scale of b nor the drift of a recurrence can reach the answer. A recurrence in
// single precision that stops making progress goes on in double.
#include <algorithm>
#include <cmath>
#include <utility>

#include "solvers/iterative/krylov.hpp"
#include "solvers/iterative/stopping_rule.hpp"
#include "solvers/singularity.hpp"
#include "solvers/solver.hpp"
#include "src/core/fail.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail {
namespace {

using Ending = Krylov::Ending;
using Progress = StoppingRule::Progress;

class IterativeSolver final : public ColumnSolver {
 public:
  IterativeSolver(const SquareMatrix& a, const SolveOptions& options,
                  const IterativeSolver* earlier)
      : ColumnSolver(a, false),
        method_(options.method),
        tolerance_(options.tolerance),
        max_iterations_(
            options.max_iterations.value_or(std::max<std::int64_t>(10 * a.size(), 1000))),
        restart_(std::min(options.restart, a.size())) {
    a.check_finite();
    if (method_ == Method::cg) {
      if (const auto obstacle = a.why_not_positive_definite(a.dtype())) refuse_cg(*obstacle);
    }
    PreconditionerSetup setup{.is_hermitian = method_ == Method::cg,
                              .earlier = earlier ? earlier->preconditioner_.get() : nullptr};
    if (options.near_null_space) {
      setup.near_null_space =
          raw::copy(raw::on_device(*options.near_null_space, Device::cpu()), wide_dtype(a.dtype()));
    }
    preconditioner_ = prepare_preconditioner(a, options.preconditioner, setup);
  }

 private:
  struct Run {
    std::unique_ptr<Krylov> krylov;
    Progress now;
    std::int64_t iterations = 0;
    Ending ending = Ending::unfinished;  // of the last cycle
    bool is_stalled = false;
    bool has_diverged = false;
  };

  SolveStats solve_column(Column x, ConstColumn b, Task task) const override {
    StoppingRule rule({matrix(), b, task.adjoint}, tolerance_);
    Run run{make_krylov(task.adjoint, matrix().dtype()), rule.measure(x)};
    while (rule.excess(run.now) > 1) {
      if (run.is_stalled || run.iterations >= max_iterations_ ||
          rule.is_blocked_by_rounding(run.now)) {
        if (rule.settles_for(run.now)) break;
        give_up(run, rule, task);
      }
      run_cycle(run, rule, x, task.adjoint);
    }
    if (!tolerance_) check_not_run_away(x, b, run.now.residual.cancellation);
    return {run.iterations, run.now.rounded};
  }

  const Tensor& adjoint_values() const {
    return adjoint_values_.get([&] {
      return std::make_shared<Tensor>(
          conjugated(raw::gather(matrix().values, 0, matrix().pattern.transpose_map())));
    });
  }

  std::unique_ptr<Krylov> make_krylov(bool adjoint, DType dtype) const {
    // A matrix that suits CG is its own adjoint.
    const bool flips = adjoint && method_ != Method::cg;
    const Pattern& pattern = flips ? matrix().pattern.transposed() : matrix().pattern;
    const Tensor& values = flips ? adjoint_values() : matrix().values;
    const Tensor& in_dtype =
        dtype == values.dtype() ? values : widened_values_[flips ? 1 : 0].get([&] {
          return std::make_shared<Tensor>(raw::as_dtype(values, dtype));
        });
    return std::make_unique<Krylov>(
        backend_of(values).krylov_operator({values.device(), pattern.view(), view_of(in_dtype)}),
        preconditioner_->inverse(adjoint, dtype), matrix().size(), options_of(in_dtype));
  }

  // Runs one cycle, and keeps its step if that helps.
  void run_cycle(Run& run, StoppingRule& rule, Column x, bool adjoint) const {
    const DType dtype = run.krylov->options().dtype;
    const bool can_widen = dtype != wide_dtype(dtype);
    // A later cycle aims lower, to allow for the drift that has made it necessary.
    const double reduction = 1 / rule.excess(run.now) / (run.iterations == 0 ? 1 : 2);
    Krylov::Goal goal{std::max(reduction, epsilon_of(dtype)), max_iterations_ - run.iterations};
    // On a 2-D mesh a gain takes a few times √n iterations.
    if (can_widen) goal.patience = 1000 + 5 * std::llround(std::sqrt(matrix().size()));
    if (method_ == Method::gmres) goal.max_iterations = std::min(goal.max_iterations, restart_);

    HostVector<double> next = find_step(run, goal);
    const double step = norm(next);
    for (std::size_t i = 0; i < x.size(); ++i) next[i] += x[i];
    Progress after = rule.measure(next);
    const bool restarts = method_ == Method::gmres && run.ending == Ending::unfinished;
    const bool helps = after.improves_on(run.now);
    const bool halves =
        std::min(after.remaining / run.now.remaining, after.scaled / run.now.scaled) < 0.5;
    run.has_diverged |= run.ending == Ending::diverged || !std::isfinite(after.remaining);
    if (helps) {
      if (restarts) rule.note_slow_cycle(run.now, after, step / norm(next));
      std::ranges::copy(next, x.begin());
      run.now = std::move(after);
    }

    if (can_widen) {
      const bool goes_well = restarts ? helps : run.ending == Ending::converged && halves;
      if (!goes_well && rule.excess(run.now) > 1)
        run.krylov = make_krylov(adjoint, wide_dtype(dtype));
    } else if (run.ending == Ending::broke_down && method_ == Method::bicgstab) {
      run.is_stalled = run.now.remaining == 0;  // it has another way to start
    } else {
      run.is_stalled = !helps || is_indefinite(run.ending);
    }
  }

  HostVector<double> find_step(Run& run, Krylov::Goal goal) const {
    const Tensor unit = raw::allocate({matrix().size()}, options_of(matrix().wide_values));
    const double scale = run.now.remaining;
    std::ranges::transform(run.now.residual.elements, column_of(unit).begin(),
                           [&](double part) { return part / scale; });
    Krylov& krylov = *run.krylov;
    const Tensor r =
        raw::on_device(raw::as_dtype(unit, krylov.options().dtype), krylov.options().device);
    const Tensor x = raw::filled(r.shape(), options_of(r));
    const Krylov::Cycle cycle = method_ == Method::cg ? krylov.cg(x, r, goal)
                                : method_ == Method::gmres
                                    ? krylov.gmres(x, r, goal)
                                    : krylov.bicgstab(x, r, goal, run.iterations);
    run.iterations += cycle.iterations;
    run.ending = cycle.ending;

    HostVector<double> step = matrix().new_column();
    const Tensor host = raw::as_dtype(raw::on_device(x, Device::cpu()), unit.dtype());
    std::ranges::transform(column_of(host), step.begin(),
                           [&](double part) { return part * scale; });
    return step;
  }

  // In double precision it can solve a single-precision matrix that is singular but for rounding.
  // The solution is then all but a null vector; see Note [Singular].
  void check_not_run_away(ConstColumn x, ConstColumn b, double cancellation) const {
    constexpr double suspect_rounding = 0.01;
    if (epsilon_of(matrix().dtype()) * cancellation < suspect_rounding) return;
    if (is_null_vector(matrix(), x, b)) {
      fail<SolveError>("{}", singular_within_rounding(matrix(), cancellation));
    }
  }

  static bool is_indefinite(Ending ending) {
    return ending == Ending::indefinite || ending == Ending::indefinite_preconditioner;
  }

  [[noreturn]] static void refuse_cg(const std::string& why) {
    fail<SolveError>("{}; CG needs a symmetric positive definite one, and GMRES doesn't", why);
  }

  [[noreturn]] void give_up(const Run& run, const StoppingRule& rule, Task task) const {
    if (is_indefinite(run.ending)) {
      refuse_cg(fmt::format("{} is singular or not positive definite, as iteration {} has shown",
                            run.ending == Ending::indefinite ? matrix().name : "the preconditioner",
                            run.iterations));
    }
    const bool is_gmres = method_ == Method::gmres;
    const char* outcome = "did not converge, and is stuck";
    const char* remedy = is_gmres ? "raise restart or the tolerance" : "raise the tolerance";
    if (run.has_diverged) {
      outcome = "diverged";
      remedy = is_gmres ? "scale the system" : "try GMRES";
    } else if (run.iterations >= max_iterations_) {
      outcome = "did not converge";
      remedy = "raise max_iterations";
    }
    fail<SolveError>(
        "{} with {} {}: after {} iterations of {}, {}; {}, or use a better preconditioner or a "
        "direct method",
        task.name(), matrix().name, outcome, run.iterations,
        method_ == Method::cg ? "CG" : (is_gmres ? "GMRES" : "BiCGSTAB"), rule.shortfall(run.now),
        remedy);
  }

  Method method_;
  std::optional<double> tolerance_;
  std::int64_t max_iterations_, restart_;
  PreconditionerPtr preconditioner_;
  Lazy<Tensor> adjoint_values_;
  std::array<Lazy<Tensor>, 2> widened_values_;  // of A and Aᴴ, if single precision stalls
};

}  // namespace

std::unique_ptr<const Solver> iterative_solver(const SquareMatrix& matrix,
                                               const SolveOptions& options, const Solver* earlier) {
  return std::make_unique<IterativeSolver>(matrix, options,
                                           static_cast<const IterativeSolver*>(earlier));
}

}  // namespace spgrad::detail
