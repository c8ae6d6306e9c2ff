// The recurrences of the iterative methods. Each runs one cycle, from a guess of zero; restarting
// it and judging its answer are the caller's business.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "sparse/pattern/pattern.hpp"
#include "src/backend/krylov_space.hpp"
#include "src/tensor/tensor_impl.hpp"

namespace spgrad::detail {

// A system on its device, and the vectors that solving it takes.
class Krylov {
 public:
  // M⁻¹: a diagonal, a function that sets its first argument, or neither for the identity.
  struct Preconditioning {
    std::optional<Tensor> diagonal{};
    std::function<void(const Tensor&, const Tensor&)> function{};
  };

  struct Goal {
    double reduction;  // of the residual's norm
    std::int64_t max_iterations;
    std::int64_t patience = INT64_MAX;  // for CG and BiCGSTAB: iterations without a real gain
  };

  enum class Ending {
    converged,   // by the recurrence's own residual
    unfinished,  // out of iterations, or of patience
    broke_down,  // on a division by zero, which another start may avoid
    diverged,    // the residual grew until rounding swamped what had been gained
    indefinite,
    indefinite_preconditioner
  };
  struct Cycle {
    Ending ending;
    std::int64_t iterations;
  };

  Krylov(const Pattern& pattern, const Tensor& values, Preconditioning preconditioning);

  Options options() const { return options_of(values_); }

  // Each turns `x` from 0 into an approximation of A⁻¹ r, and overwrites `r`, whose norm is 1. One
  // that doesn't converge leaves about the best iterate that it passed.
  Cycle cg(const Tensor& x, const Tensor& r, Goal goal);
  // `seed` chooses the shadow residual; 0 gives the usual one, `r`.
  Cycle bicgstab(const Tensor& x, const Tensor& r, Goal goal, std::uint64_t seed);
  Cycle gmres(const Tensor& x, const Tensor& r, Goal goal);

 private:
  // Made on first use, and kept for the next cycle.
  Tensor work(std::size_t index);
  // M⁻¹ r: in `spare`, or `r` itself.
  const View& precondition(const Tensor& spare, const Tensor& r) const;

  Preconditioning preconditioning_;
  Tensor values_, spare_, scalar_;
  std::unique_ptr<Vectors> vectors_;
  std::vector<Tensor> work_;
};

}  // namespace spgrad::detail
