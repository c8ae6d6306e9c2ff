#pragma once

#include "solvers/direct/factors.hpp"
#include "solvers/residual.hpp"
#include "solvers/solver.hpp"

namespace spgrad::detail {

// A factorisation, and the checks that Eigen doesn't make: that the matrix isn't singular, and
// that each answer is accurate. A tolerance that the caller sets, and that is met, overrides both.
class DirectSolver final : public Solver {
 public:
  // For automatic, cholesky and lu.
  DirectSolver(const SquareMatrix& matrix, Method method, std::optional<double> tolerance);

  void solve(std::span<RightHandSide> block, Task task) const override;

  // A SolveError if the matrix seems singular. Without a tolerance the constructor has checked
  // that.
  void check_not_singular() const;

  // Null if the factors are LU's.
  const CholeskyFactors* cholesky_factors() const {
    return dynamic_cast<const CholeskyFactors*>(factors_.get());
  }

 private:
  void try_cholesky(bool required);
  void factorise_lu();
  void try_lu(ConstColumn first_cols);
  void probe_inverse();
  bool is_surely_accurate(const Residual& residual, ConstColumn x, bool adjoint) const;

  struct Refinement {
    std::int64_t steps = 0;
    double error = 0;  // an estimate, relative to ‖x‖
  };
  Refinement refine(const Equations& equations, Column x) const;
  // Refines an answer from the factors where that is needed, and accepts or refuses it.
  SolveStats verify(Column x, ConstColumn b, Task task) const;

  std::optional<double> tolerance_;
  Scales scales_;
  std::unique_ptr<const Factors> factors_;
  double inverse_bound_ = 0;  // on the norm of the scaled matrix's inverse
  std::optional<std::string> why_singular_;
};

}  // namespace spgrad::detail
