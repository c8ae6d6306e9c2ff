#pragma once

#include "sparse/solvers/factors.hpp"
#include "sparse/solvers/solver.hpp"

namespace spgrad::detail {

// A factorisation, and the checks that Eigen doesn't make: that the matrix isn't singular to
// working precision, and that each answer has a small true residual.
class DirectSolver final : public Solver {
 public:
  // For automatic, cholesky and lu.
  DirectSolver(const SquareMatrix& matrix, Method method, std::optional<double> tolerance);

  SolveStats solve(Column x, ConstColumn b, Task task) const override;

  // Null if the factors are LU's.
  const CholeskyFactors* cholesky_factors() const {
    return dynamic_cast<const CholeskyFactors*>(factors_.get());
  }

 private:
  void try_cholesky(bool required);
  void factorise_lu();
  std::optional<std::string> try_lu(ConstColumn first_cols);
  std::optional<std::string> why_singular() const;

  std::optional<double> tolerance_;
  Scales scales_;
  std::unique_ptr<const Factors> factors_;
};

}  // namespace spgrad::detail
