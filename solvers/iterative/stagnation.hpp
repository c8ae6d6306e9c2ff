// Gives up on an iteration that will not arrive, long before its limit would.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <spgrad/solvers.hpp>

#include "src/core/function_ref.hpp"

namespace spgrad::detail {

// Each time that the count of iterations has doubled, this compares the least residual with what it
// was. A plateau alone proves little: news crosses a matrix's graph one edge an iteration, and a
// residual may stay level until it has. So the graph's diameter buys time. CG is never given up on,
// as its error falls in every iteration, whatever its residual does.
class Stagnation {
 public:
  Stagnation(Method method, std::int64_t max_iterations)
      : method_(method), max_iterations_(max_iterations) {}

  // `excess` is the factor by which `residual` has yet to fall. Returns whether to give up.
  bool note(std::int64_t iteration, double residual, double excess,
            FunctionRef<std::int64_t()> diameter);

  // The last stretch that was judged: its length, and the share of the residual that it removed.
  std::int64_t stretch() const { return next_check_ / 4; }
  double gain() const { return gain_; }

 private:
  static constexpr std::int64_t first_stretch = 250;

  Method method_;
  std::int64_t max_iterations_;
  std::int64_t next_check_ = first_stretch;
  double least_ = HUGE_VAL;
  std::optional<double> least_before_;
  double gain_ = 1;
};

}  // namespace spgrad::detail
