// Note [Null spaces]. With P the projection that removes a Hermitian matrix's null space, its
// pseudo-inverse solves P A x = P b for an x = P x. Every method solves that, by projecting after
// each product and each preconditioner. Rounding in A's entries then does no harm, though it has
// made the matrix regular.
#pragma once

#include <memory>

#include "solvers/iterative/system_operator.hpp"
#include "solvers/preconditioners/preconditioner.hpp"

namespace spgrad::detail {

// [n] or [n, k] from the options: finite, and in double precision on the host, as [n, k].
Tensor host_basis(const Tensor& basis, const char* role);

class NullSpace {
 public:
  // A SolveError if a column depends on those before it.
  explicit NullSpace(const Tensor& basis);

  // Null if the options have none, or if there is no data.
  static std::shared_ptr<const NullSpace> of(const SolveOptions& options);

  // Orthonormal vectors, as the rows of a contiguous matrix in double precision on the host.
  const Tensor& rows() const { return host_.rows; }
  // A SolveError unless A, or Aᴴ, all but annuls them.
  void check_annulled_by(const SystemOperator& a, bool adjoint) const;

  void remove_from(Column x) const;
  // That spreads each row's rounding errors over the others, so their sizes grow.
  void remove_from(Residual& residual) const;
  // P A and P M⁻¹ P, for one solve on blocks with these options.
  std::unique_ptr<KrylovOperator> project(std::unique_ptr<KrylovOperator> a, Options options) const;
  ApproximateInverse project(ApproximateInverse inverse, Options options) const;

 private:
  struct Projection {
    Tensor rows, conjugate_rows;
    void operator()(const View& block) const;
  };
  class ProjectedOperator;

  static Projection orthonormalised(const Tensor& columns);
  Projection projection_for(Options options) const;

  Projection host_;
};

// P x by differentiable ops, for a basis that requires grad. As P G P is the pseudo-inverse for any
// G with A G A = A, a solve between two of these has the right derivatives of every order.
Tensor remove_recorded(const Tensor& basis, const Tensor& x, bool is_vector);

}  // namespace spgrad::detail
