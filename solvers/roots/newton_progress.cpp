#include "solvers/roots/newton_progress.hpp"

#include <algorithm>
#include <array>
#include <spgrad/dense_ops.hpp>
#include <spgrad/functions.hpp>
#include <spgrad/products.hpp>

#include "solvers/square_matrix.hpp"

namespace spgrad::detail {
namespace {

// A step that is at least this share of the one before shows that they have stopped shrinking.
constexpr double stalled_ratio = 0.9;

// Rounding a constant makes stairs, and on each the residual follows its Jacobian. What tells them
// from a steep slope is that this many line searches gain nothing.
constexpr int most_fruitless_steps = 8;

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

NewtonProgress::NewtonProgress(Residual residual, const Tensor& guess)
    : residual_(std::move(residual)),
      negligible_(has_single_precision(guess) ? 1e-6 : 1e-12),
      noisy_(has_single_precision(guess) ? 2e-3 : 1e-6),
      largest_point_(largest_magnitude(guess)) {}

// No scaling of equations or unknowns affects this.
Tensor NewtonProgress::unsettled(const NewtonStep& step) const {
  const Tensor changes = maximum(matmul(step.magnitudes, abs(step.change)), abs(step.residual));
  return greater(changes, matmul(step.magnitudes, abs(step.u)) * negligible_);
}

bool NewtonProgress::is_final(const NewtonStep& step) const {
  const auto holds_everywhere = [](const Tensor& failures) {
    return max(failures).item<double>() == 0;
  };
  const Tensor open = unsettled(step);
  if (holds_everywhere(open)) return true;

  // That is out of reach where unknowns tend to zero, or where the condition number amplifies
  // rounding. But if those equations were linear over the last step, rounding is all that is left.
  const bool is_fruitless = fruitless_steps_ >= most_fruitless_steps && is_short(step);
  if (!last_step_ || !(was_whole_ || is_fruitless)) return false;
  const NewtonStep& last = *last_step_;
  const double scale = std::max(largest_magnitude(step.u), negligible_ * largest_point_);
  const bool has_stalled = is_fruitless || (!is_shrinking(step) && is_short(step));
  if (step.size > negligible_ * scale && !has_stalled) return false;
  const Tensor lengths = abs(last.change);
  const Tensor curvature = matmul(step.jacobian.distance_from(last.jacobian), lengths);
  const Tensor allowed = matmul(step.magnitudes, abs(step.u) + lengths) * negligible_;
  const bool has_vanished = step.size <= negligible_ * scale && largest_magnitude(step.u) < scale;
  // The Jacobians at its ends would also agree if the step had jumped over a steep part.
  return holds_everywhere(open * greater(curvature, allowed)) &&
         (is_fruitless || has_vanished || is_noise(step));
}

bool NewtonProgress::is_shrinking(const NewtonStep& step) const {
  return !last_step_ || (was_whole_ && step.size < stalled_ratio * last_step_->size);
}

bool NewtonProgress::is_short(const NewtonStep& step) const {
  return step.size <= std::max(noisy_ * largest_magnitude(step.u), negligible_ * largest_point_);
}

// Over a small part of the step, a real residual falls as the Jacobian says, and rounding errors
// don't. An equation whose unknowns are vanishing never gets down to those, so it is left out.
bool NewtonProgress::is_noise(const NewtonStep& step) const {
  if (!is_short(step)) return false;
  const Tensor stays = greater(matmul(step.magnitudes, abs(step.u + step.change)) * 8,
                               matmul(step.magnitudes, abs(step.u)));
  const Tensor weights = unsettled(step) * stays / step.divisors;
  const auto size_of = [&](const Tensor& x) { return norm(abs(x) * weights).item<double>(); };
  const double size = size_of(step.residual);
  const auto follows_jacobian = [&](double part) {
    const Tensor surprise = residual_(step.u + step.change * part) - step.residual * (1 - part);
    return size_of(surprise) < part * size / 2;
  };
  return size == 0 || std::ranges::none_of(std::array{0x1p-3, 0x1p-6, 0x1p-9}, follows_jacobian);
}

bool NewtonProgress::moves(const NewtonStep& step, double fraction) const {
  const Tensor changes = matmul(step.magnitudes, abs(step.change)) * fraction;
  return largest_magnitude(greater(changes, matmul(step.magnitudes, abs(step.u)) * negligible_)) >
         0;
}

void NewtonProgress::note(const NewtonStep& step, double fraction) {
  largest_point_ = std::max(largest_point_, largest_magnitude(step.u));
  last_step_ = step;
  was_whole_ = fraction == 1;
  const bool is_fruitful = !is_short(step) || fruitful_size_ == 0 || step.size < fruitful_size_ / 2;
  fruitless_steps_ = is_fruitful ? 0 : fruitless_steps_ + 1;
  if (is_fruitful) fruitful_size_ = step.size;
}

}  // namespace spgrad::detail
