// A spectral transformation is an operator with the pencil's eigenvectors, which is self-adjoint in
// M. It maps each eigenvalue μ to a θ, so that the wanted ones come out largest and well apart.
#pragma once

#include "solvers/eigenpairs/pencil.hpp"

namespace spgrad::detail::spectral {

template <class W>
class Transform : public Interface {
 public:
  virtual VectorBlock<W> apply(const VectorBlock<W>& y) const = 0;
  // Whether Ritz vectors may hold rounding errors that A would magnify, given the largest θ. One
  // more application removes them.
  virtual bool needs_purifying(double /*theta*/) const { return false; }

  // θ for μ, and μ for θ, among the wanted.
  virtual double image(double value) const = 0;
  virtual double preimage(double theta) const = 0;
  // Whether a large negative θ is wanted too.
  virtual bool is_two_sided() const { return false; }
  // How much θ is wanted, and a merit that everything wanted exceeds.
  double merit(double theta) const { return is_two_sided() ? std::abs(theta) : theta; }
  virtual double least_merit() const { return 0; }

  // A relative residual in θ that rounding explains.
  virtual double rounding_level(double /*theta*/) const { return 0; }
  // The residual in μ that a relative residual of 1 in θ stands for.
  virtual double resolution(double value) const = 0;

  // For gradients, which solve P (A − μ M) z = P b. P makes that operator self-adjoint in M, and
  // positive definite away from the eigenvectors that are wanted at least as much as μ's.
  virtual VectorBlock<W> precondition(VectorBlock<W> b) const = 0;
  virtual VectorBlock<W> preconditioned_residuals(const VectorBlock<W>& z,
                                                  const PerColumn<W>& values) const = 0;
};

template <class W>
using TransformPtr = std::unique_ptr<const Transform<W>>;

// The Chebyshev polynomial that stays within ±1 on [cut, top], and grows fastest below that. Its
// degree is odd, so whatever lies above `top` stays unwanted. Only for a pencil without an M.
struct Filter {
  double cut, top;
  int degree;

  double centre() const { return (top + cut) / 2; }
  double radius() const { return (top - cut) / 2; }
  // To [−1, 1], and reversed.
  double mapped(double value) const { return (centre() - value) / radius(); }
};

// `matrix` is the pencil's, packed.
template <class W>
TransformPtr<W> chebyshev_filter(const Pencil<W>& pencil,
                                 std::shared_ptr<const FrozenOperator> matrix,
                                 const Filter& filter);

// For shift and invert, where θ = 1 / (μ − pole).
struct Pole {
  double value;
  // The size of the rows whose rounding decides how near an eigenvalue seems.
  double row_size;
  // How many eigenvalues must lie below it, all of which are locked. If that is left open, both
  // sides are wanted.
  std::optional<std::int64_t> count_below;
};

// Null if A − pole M is singular, or its inertia shows another count.
template <class W>
TransformPtr<W> shift_and_invert(const Pencil<W>& pencil, const Pole& pole);

}  // namespace spgrad::detail::spectral
