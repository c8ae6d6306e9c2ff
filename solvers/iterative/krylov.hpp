// The recurrences of the iterative methods. Each runs one cycle, from a guess of zero; restarting
// it and judging its answer are the caller's business.
#pragma once

#include <cmath>
#include <memory>

#include "solvers/iterative/krylov_cycle.hpp"
#include "solvers/preconditioners/preconditioner.hpp"
#include "src/backend/operators.hpp"

namespace spgrad::detail {

// An operator and its preconditioner, for blocks up to a shape.
class Krylov {
 public:
  Krylov(std::unique_ptr<KrylovOperator> a, ApproximateInverse inverse, const Shape& widest,
         Options options);

  Options options() const { return options_of(spare_); }

  // Each leaves an approximation of A⁻¹ r as the cycle's result, and overwrites `r`, whose columns
  // have a norm of 1.
  void cg(Cycle& cycle, Tensor r);
  void minres(Cycle& cycle, Tensor r);
  // `seed` chooses the shadow residual; 0 gives the usual one, `r`.
  void bicgstab(Cycle& cycle, Tensor r, std::uint64_t seed);
  void gmres(Cycle& cycle, const Tensor& r);

 private:
  using Coefficient = VectorOps::Coefficient;
  using Coefficients = VectorOps::Coefficients;
  using Reals = VectorOps::Reals;

  // M⁻¹ r: `spare`, or `r` itself.
  const Tensor& precondition(const Tensor& spare, const Tensor& r) const;
  // y += factors x.
  void add(const Tensor& y, const Coefficients& factors, const Tensor& x) const;
  // Ends the lanes whose true residuals can no longer follow `r`. In MINRES the gap grows with the
  // square of the condition number, and soon shows that a system has no solution.
  void audit(Cycle& cycle, const Tensor& first_r, const Tensor& r, const Tensor& spare) const;
  // The spare of a block that may have become narrower.
  static void refit(Tensor& spare, const Cycle& cycle);

  std::unique_ptr<KrylovOperator> a_;
  ApproximateInverse inverse_;
  Tensor spare_, scalars_;
  std::unique_ptr<VectorOps> vectors_;
};

inline bool is_usable(VectorOps::Coefficient divisor) { return std::isnormal(std::abs(divisor)); }

}  // namespace spgrad::detail
