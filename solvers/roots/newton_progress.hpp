// When Newton's method has done all that the dtype allows. A small residual says little, as it has
// the equations' units and hides the condition number. So the rule looks at the steps.
#pragma once

#include <functional>
#include <optional>

#include "solvers/roots/jacobian.hpp"

namespace spgrad::detail {

// A point, and the step that Newton's method proposes there. None of it is recorded.
struct NewtonStep {
  NewtonStep(const Tensor& point, const Tensor& value, Jacobian derivative, const Tensor& step);

  Tensor u, residual;
  Jacobian jacobian;
  Tensor change;

  CsrTensor magnitudes;  // |J|
  Tensor divisors;       // they bring a residual to the units of u
  // The largest element of the step. It counts any residual that the step would leave, as one with
  // a null space may.
  double size;
};

class NewtonProgress {
 public:
  using Residual = std::function<Tensor(const Tensor& u)>;

  NewtonProgress(Residual residual, const Tensor& guess);

  // Whether the step is the last that can help.
  bool is_final(const NewtonStep& step) const;
  // Then it is worth taking only if the steps are still shrinking.
  bool is_shrinking(const NewtonStep& step) const;
  // Whether the step is so short that rounding could be its cause.
  bool is_short(const NewtonStep& step) const;
  // Whether rounding is all that the residual shows over it, so that a line search would be blind.
  bool is_noise(const NewtonStep& step) const;
  // Whether this fraction of the step moves u by more than rounding.
  bool moves(const NewtonStep& step, double fraction) const;

  void note(const NewtonStep& step, double fraction);

 private:
  // 1 for each equation that the step changes by more than a negligible share of its terms.
  Tensor unsettled(const NewtonStep& step) const;

  Residual residual_;
  double negligible_, noisy_;  // relative sizes of a step
  double largest_point_;       // so far; it stands in for the scale of a root at zero
  std::optional<NewtonStep> last_step_;
  bool was_whole_ = false;
  // Short steps since the last one that was half as long as any before.
  int fruitless_steps_ = 0;
  double fruitful_size_ = 0;
};

// The largest magnitude in a tensor that isn't empty.
double largest_magnitude(const Tensor& x);

}  // namespace spgrad::detail
