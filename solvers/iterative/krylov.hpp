// The recurrences of the iterative methods. Each runs one cycle, from a guess of zero; restarting
// it and judging its answer are the caller's business.
#pragma once

#include <memory>
#include <vector>

#include "solvers/preconditioners/preconditioner.hpp"
#include "src/backend/operators.hpp"
#include "src/tensor/tensor_impl.hpp"

namespace spgrad::detail {

// An operator and its preconditioner, and the vectors that solving with them takes.
class Krylov {
 public:
  struct Goal {
    double reduction;  // of the residual's norm
    std::int64_t max_iterations;
    std::int64_t patience = INT64_MAX;  // for CG and BiCGSTAB: iterations without a real gain
  };

  enum class Ending {
    converged,   // by the recurrence's own residual
    unfinished,  // out of iterations, or of patience
    broke_down,  // on a division by zero, which another start may avoid
    diverged,    // the residual grew until rounding swamped what had been gained, or stayed up
    indefinite,
    indefinite_preconditioner
  };
  struct Cycle {
    Ending ending;
    std::int64_t iterations;
  };

  Krylov(std::unique_ptr<KrylovOperator> a, ApproximateInverse inverse, std::int64_t size,
         Options options);

  Options options() const { return options_of(spare_); }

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

  std::unique_ptr<KrylovOperator> a_;
  ApproximateInverse inverse_;
  Tensor spare_, scalar_;
  std::unique_ptr<VectorOps> vectors_;
  std::vector<Tensor> work_;
};

}  // namespace spgrad::detail
