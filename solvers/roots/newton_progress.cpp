#include "solvers/roots/newton_progress.hpp"

#include <algorithm>
#include <spgrad/dense_ops.hpp>
#include <spgrad/functions.hpp>
#include <spgrad/products.hpp>

#include "solvers/square_matrix.hpp"

namespace spgrad::detail {
namespace {

// A step that is at least this share of the one before shows that they have stopped shrinking.
constexpr double stalled_ratio = 0.9;

bool has_single_precision(const Tensor& x) { return real_dtype(x.dtype()) == DType::float32; }

}  // namespace

double largest_magnitude(const Tensor& x) { return max(abs(x)).item<double>(); }

NewtonStep::NewtonStep(const Tensor& point, const Tensor& value, Jacobian derivative,
                       const Tensor& step)
    : u(point.detach()),
      residual(value.detach()),
      jacobian(std::move(derivative)),
      change(step.detach()),
      magnitudes(jacobian.magnitudes()),
      divisors(row_divisors(magnitudes)),
      size(std::max(largest_magnitude(change), largest_magnitude(abs(residual) / divisors))) {}

NewtonProgress::NewtonProgress(const Tensor& guess)
    : negligible_(has_single_precision(guess) ? 1e-6 : 1e-12),
      noisy_(has_single_precision(guess) ? 2e-3 : 1e-6),
      largest_point_(largest_magnitude(guess)) {}

bool NewtonProgress::is_final(const NewtonStep& step) const {
  const auto holds_everywhere = [](const Tensor& failures) {
    return max(failures).item<double>() == 0;
  };
  // Each equation's change beside its own terms, which no scaling of equations or unknowns affects.
  const Tensor terms = matmul(step.magnitudes, abs(step.u));
  const Tensor changes = maximum(matmul(step.magnitudes, abs(step.change)), abs(step.residual));
  const Tensor unsettled = greater(changes, terms * negligible_);
  if (holds_everywhere(unsettled)) return true;

  // That is out of reach where unknowns tend to zero, or where the condition number amplifies
  // rounding. But if those equations were linear over the last step, rounding is all that is left.
  if (!last_whole_step_) return false;
  const NewtonStep& last = *last_whole_step_;
  const double scale = std::max(largest_magnitude(step.u), negligible_ * largest_point_);
  const bool has_stalled = step.size >= stalled_ratio * last.size && may_be_noise(step);
  if (step.size > negligible_ * scale && !has_stalled) return false;
  const Tensor lengths = abs(last.change);
  const Tensor curvature = matmul(step.jacobian.distance_from(last.jacobian), lengths);
  const Tensor allowed = (terms + matmul(step.magnitudes, lengths)) * negligible_;
  return holds_everywhere(unsettled * greater(curvature, allowed));
}

bool NewtonProgress::may_be_noise(const NewtonStep& step) const {
  return step.size <= std::max(noisy_ * largest_magnitude(step.u), negligible_ * largest_point_);
}

bool NewtonProgress::moves(const NewtonStep& step, double fraction) const {
  return fraction * step.size > negligible_ * largest_magnitude(step.u);
}

void NewtonProgress::note(const NewtonStep& step, double fraction) {
  largest_point_ = std::max(largest_point_, largest_magnitude(step.u));
  last_whole_step_ = fraction == 1 ? std::optional(step) : std::nullopt;
}

}  // namespace spgrad::detail
