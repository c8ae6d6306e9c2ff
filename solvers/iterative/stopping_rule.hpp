// When an iterative method has done enough. It judges the iterate in double precision, by its true
// residual, whatever the dtype and whatever the recurrence believes.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "solvers/null_space.hpp"

namespace spgrad::detail {

// Note [Heavy rows]. Where a penalty makes some rows of A and b 10³⁰ times the others, getting only
// those right meets any tolerance. So the residual must also be small with every row scaled to one
// size. What rounding leaves in a row is disregarded for that, and kept out of further cycles,
// where it would swamp the light rows.
class StoppingRule {
 public:
  struct Progress {
    Residual residual;
    double remaining = 0;  // the norm of its elements, which the next cycle works on
    double scaled = 0;     // relative, with the rows scaled to one size
    double rounded = 0;  // relative, of x in the caller's dtype; taken only if that may be returned

    bool improves_on(const Progress& other) const {
      return remaining < other.remaining || scaled < other.scaled;
    }
  };

  // What the columns of one solve share.
  struct Setting {
    Setting(const SystemOperator& matrix, const NullSpace* removed, bool is_adjoint,
            std::optional<double> limit);

    const SystemOperator& a;
    const NullSpace* null_space;
    bool adjoint;
    std::optional<double> tolerance;
    bool is_regular = false;     // as factors have shown, so that x can't run away
    HostVector<double> weights;  // empty if the rows are too alike for scaling to matter
  };

  StoppingRule(const Setting& setting, ConstColumn b);

  // The right-hand side, without its part in the null space.
  ConstColumn b() const { return projected_b_.empty() ? given_b_ : projected_b_; }
  double b_norm() const { return b_norm_; }
  // Whether that is zero, in which case nothing else may be asked.
  bool is_trivial() const { return b_norm_ == 0; }

  Progress measure(ConstColumn x) const;
  // Once the light rows are right, that noise may be all that is left above the limit. If so, this
  // returns true, and later measures leave it in.
  bool turn_to_noise(const Progress& now);
  // A restarted method that creeps has a small residual long before it has a small error. The error
  // is then about the sum of the steps to come. `step` is relative to ‖x‖.
  void note_slow_cycle(const Progress& before, const Progress& after, double step);

  // The factor by which the residual has yet to fall; 1 or less if the rule is met.
  double excess(const Progress& now) const;
  // Whether only rounding x to the caller's dtype keeps the rule from being met.
  bool is_blocked_by_rounding(const Progress& now) const;
  // Whether it will do, given that the method can get no further.
  bool settles_for(const Progress& now) const;
  // What is still too large, in words, with its figure and its limit.
  std::string shortfall(const Progress& now) const;

 private:
  struct Test {
    const char* what;
    double figure, limit;
  };
  std::array<Test, 4> tests(const Progress& now) const;
  Residual residual_of(ConstColumn x) const;
  bool is_single() const { return real_dtype(setting_.a.options.dtype) == DType::float32; }

  const Setting& setting_;
  ConstColumn given_b_;
  HostVector<double> projected_b_;
  double b_norm_;
  double weighted_b_ = 0;
  double error_per_residual_ = 0;
  bool works_on_noise_ = false;
};

}  // namespace spgrad::detail
