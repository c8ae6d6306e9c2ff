// Newton's method with a line search. At a root of F(u, p), a change in p moves u by −J⁻¹ ∂F/∂p.
// That is also the derivative of the last Newton step with J held fixed. So only that step is
// recorded, and its backward pass is the adjoint solve.
#include <cmath>
#include <spgrad/dense_ops.hpp>
#include <spgrad/functions.hpp>
#include <spgrad/roots.hpp>
#include <string_view>

#include "autograd/engine/inference_copies.hpp"
#include "autograd/engine/node.hpp"
#include "autograd/engine/one_process.hpp"
#include "autograd/engine/recorder.hpp"
#include "solvers/roots/newton_progress.hpp"
#include "solvers/roots/newton_system.hpp"
#include "solvers/system.hpp"
#include "src/core/interrupt.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail {
namespace {

// The user's function, with its parameters bound and its results checked.
class BoundResidual {
 public:
  BoundResidual(const ResidualFunction& function, const std::vector<Tensor>& parameters,
                bool is_recording)
      : function_(function), is_recording_(is_recording) {
    const ForcedMode recording(Mode::grad);
    for (const Tensor& parameter : parameters) {
      const bool is_tracked = is_recording && parameter.requires_grad();
      parameters_.push_back(is_tracked ? stand_in(parameter) : saveable(parameter, false));
      wants_gradient_ |= is_tracked;
    }
  }

  bool wants_gradient() const { return wants_gradient_; }

  Tensor operator()(const Tensor& u) const {
    const Tensor value =
        call_users([&](const auto& x) { return function_(x[0], parameters_); }, {u});
    check_alike(value, u);
    if (value.shape() != u.shape()) {
      fail<ShapeError>("the residual has shape {}; return one like the guess, {}", value.shape(),
                       u.shape());
    }
    return value;
  }

  Evaluation record(const Tensor& u) const {
    const ForcedMode recording(Mode::grad);
    const Tensor leaf = u.detach().requires_grad_();
    const std::uint64_t first = Node::next_number();
    const Tensor value = (*this)(leaf).clone();  // the function may return what it has captured
    std::vector<Tensor> arguments = parameters_;
    arguments.push_back(leaf);
    if (is_recording_ && value.requires_grad() && leads_outside({value, first}, arguments)) {
      fail<AutogradError>(
          "the residual captures a tensor that requires grad; list it in the parameters and read "
          "it from the residual's second argument, or detach it");
    }
    return {leaf, value};
  }

 private:
  const ResidualFunction& function_;
  std::vector<Tensor> parameters_;
  bool is_recording_;
  bool wants_gradient_ = false;
};

struct Root {
  Tensor u;
  std::optional<Tensor> last_step;  // recorded, if a gradient is wanted
};

std::optional<std::int64_t> first_not_finite(const Tensor& x) {
  return find_not_finite(abs(x).to_vector<double>());
}

class Newton {
 public:
  Newton(const BoundResidual& residual, const Pattern& pattern, const Evaluation& start,
         const RootOptions& options)
      : residual_(residual),
        options_(options),
        differentiator_([&residual](const auto& x) { return residual(x[0]); }, pattern),
        progress_([&residual](const Tensor& u) { return residual.record(u).value.detach(); },
                  start.u),
        now_(start) {}

  Root run() {
    for (double last_norm = INFINITY;; ++iterations_) {
      poll_interrupt();
      const double now_norm = residual_norm();
      const bool is_met = now_norm <= options_.tolerance.value_or(0);
      if (is_met && !residual_.wants_gradient()) return {now_.u.clone(), {}};

      const Jacobian jacobian = differentiator_.jacobian(now_, iterations_);
      const auto system = in_context([&] { return NewtonSystem(jacobian, options_.linear); });
      const Tensor change = in_context([&] {
        const ForcedMode mode(residual_.wants_gradient() ? Mode::grad : Mode::no_grad);
        return system.step(now_.value);
      });
      if (is_met) return {now_.u.clone(), change};

      const NewtonStep step(now_.u, now_.value, jacobian, change);
      if (progress_.is_final(step)) {
        if (!options_.tolerance)
          return {progress_.is_shrinking(step) ? step.u + step.change : step.u.clone(), change};
        if (now_norm >= last_norm) {
          give_up(step, "is stuck at the level of rounding",
                  "raise the tolerance or the precision");
        }
      }
      if (iterations_ == options_.max_iterations) {
        give_up(step, "did not converge",
                "raise max_iterations, start closer to a root, or set a tolerance if that residual "
                "is only rounding");
      }
      progress_.note(step, search_line(step, system));
      last_norm = now_norm;
    }
  }

 private:
  // Armijo's: the share of the decrease that the Jacobian promises which a step must deliver.
  static constexpr double sufficient_decrease = 0.1;
  // The step is halved at first. One that is still too long may be so by many orders of magnitude.
  static constexpr int halvings = 10;
  static constexpr int most_trials = 100;

  // Moves along the step, and returns the fraction of it that was taken.
  double search_line(const NewtonStep& step, const NewtonSystem& system) {
    const bool is_blind = progress_.is_noise(step);
    double fraction = 1;
    bool is_finite = true;
    for (int trial = 0; trial < most_trials; ++trial) {
      const Evaluation next = residual_.record(step.u + step.change * fraction);
      is_finite = !first_not_finite(next.value) && !first_not_finite(next.u);
      if (is_finite && (is_blind || improves(next.value, step, system, fraction))) {
        now_ = next;
        return fraction;
      }
      fraction /= trial < halvings ? 2 : 8;
      if (!progress_.moves(step, fraction)) break;
    }
    if (!is_blind && is_finite &&
        progress_.is_short(step)) {  // noise has passed for more by chance
      now_ = residual_.record(step.u + step.change);
      return 1;
    }
    give_up(step,
            is_finite ? "found no point along its step that reduces the residual"
                      : "found only NaN or infinity along its step",
            "there may be no root nearby, so try another guess, or set a tolerance if that "
            "residual is only rounding");
  }

  // In either of two norms that don't depend on the scales of the equations. The first is cheap.
  // The second, that of the step which the same Jacobian would take next, also sees the smooth
  // errors of an ill-conditioned system (Deuflhard, 2004).
  bool improves(const Tensor& residual, const NewtonStep& step, const NewtonSystem& system,
                double fraction) const {
    const double factor = 1 - sufficient_decrease * fraction;
    const auto is_shorter = [&](const Tensor& after, const Tensor& before) {
      return norm(after).item<double>() < factor * norm(before).item<double>();
    };
    const Tensor scaled = abs(residual) / step.divisors;
    if (is_shorter(scaled, abs(step.residual) / step.divisors)) return true;
    // No element of that exceeds the length of the next step.
    if (largest_magnitude(scaled) >= norm(step.change).item<double>()) return false;
    return is_shorter(in_context([&] { return system.step(residual); }), step.change);
  }

  double residual_norm() const { return norm(now_.value).item<double>(); }

  // The linear solver knows nothing of Newton's method, and its best iterate isn't one of ours.
  template <class Solve>
  std::invoke_result_t<Solve> in_context(const Solve& solve) const {
    try {
      return solve();
    } catch (const SolveError& error) {
      std::string_view cause = error.what();
      cause.remove_prefix(std::min(cause.find(' ') + 1, cause.size()));  // the op's name
      if (residual_norm() <= options_.tolerance.value_or(0))
        fail_with(
            fmt::format("the root has no gradient, as its Jacobian can't be solved: {}", cause));
      fail_with(
          fmt::format("the Jacobian gives no step after {} Newton iterations, at a residual of "
                      "{:.3g}, so another guess may do better: {}",
                      iterations_, residual_norm(), cause));
    }
  }

  [[noreturn]] void give_up(const NewtonStep& step, const char* outcome, const char* remedy) const {
    fail_with(fmt::format(
        "Newton's method {}: after {} iterations the residual is {:.3g}{}, and the next step is "
        "{:.3g} for unknowns of up to {:.3g}; {}",
        outcome, iterations_, residual_norm(),
        options_.tolerance ? fmt::format(" against a tolerance of {:.3g}", *options_.tolerance)
                           : "",
        step.size, largest_magnitude(step.u), remedy));
  }

  [[noreturn]] void fail_with(const std::string& message) const {
    throw ConvergenceError(error_message("{}", fmt::make_format_args(message)),
                           {iterations_, residual_norm()}, now_.u.clone());
  }

  const BoundResidual& residual_;
  const RootOptions& options_;
  Differentiator differentiator_;
  NewtonProgress progress_;
  Evaluation now_;
  std::int64_t iterations_ = 0;
};

Root find_root_from(const BoundResidual& residual, const Pattern& pattern, const Tensor& guess,
                    const RootOptions& options) {
  const ForcedMode unrecorded(Mode::no_grad);
  const bool has_data = guess.device() != Device::meta() && guess.numel() > 0;
  if (const auto place = has_data ? first_not_finite(guess) : std::nullopt) {
    fail<SolveError>("element {} of the guess isn't finite; replace every NaN and infinity",
                     *place);
  }
  const Evaluation start = residual.record(guess.clone());
  if (!has_data) return {guess.clone(), start.value};
  if (const auto place = first_not_finite(start.value)) {
    fail<SolveError>(
        "element {} of the residual is NaN or infinite at the guess; check the parameters, and "
        "start where it is finite",
        *place);
  }
  return Newton(residual, pattern.canonical(), start, options).run();
}

// `x`, marked as depending on the root in a way that the graph doesn't hold, since the Jacobian was
// recorded as a constant. Derivatives by `x` itself, which `jvp` takes, are still right.
Tensor depending_on_root(const Tensor& x, const Tensor& root) {
  Recorder op(x, root);
  op.save_input(1);
  return op.finish(x.detach(), [](Backward& pass) {
    if (pass.needs(1)) {
      fail<AutogradError>(
          "find_root has no second derivative; take finite differences of its gradient");
    }
    pass.set(0, depending_on_root(pass.grad(), pass.input(1)));
  });
}

void check_root_problem(const ResidualFunction& residual, const SparseParts& pattern,
                        const Tensor& guess, const RootOptions& options) {
  check_system({pattern.layout, pattern.pattern, guess, pattern.shape});
  if (guess.shape() != Shape{pattern.pattern->rows()}) {
    fail<ShapeError>("the guess is {} for a pattern {}; make it [{}]", guess.shape(), pattern.shape,
                     pattern.pattern->rows());
  }
  if (!residual) fail<SolveError>("the residual is empty; give it a function");
  if (options.tolerance && !(*options.tolerance > 0)) {
    fail<SolveError>("the tolerance is {}; make it positive", *options.tolerance);
  }
  if (options.max_iterations < 0) {
    fail<SolveError>("max_iterations is {}; make it 0 or more", options.max_iterations);
  }
}

}  // namespace

Tensor find_root(const ResidualFunction& residual, const SparseParts& pattern, const Tensor& guess,
                 const std::vector<Tensor>& parameters, const RootOptions& options) {
  const OpScope scope("find_root");
  const OneProcess alone;
  check_root_problem(residual, pattern, guess, options);
  const InferenceCopies copies;
  const BoundResidual bound(residual, parameters, thread_mode == Mode::grad);
  const Root root = find_root_from(bound, *pattern.pattern, guess, options);
  if (thread_mode == Mode::inference) return root.u.clone();
  if (!bound.wants_gradient()) return root.u;

  Recorder op(root.last_step.value());
  op.save_output();
  return op.finish(
      root.u, [](Backward& pass) { pass.set(0, depending_on_root(pass.grad(), pass.output())); });
}

}  // namespace spgrad::detail
