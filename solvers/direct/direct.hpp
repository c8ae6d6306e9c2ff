#pragma once

#include "solvers/direct/factorise.hpp"
#include "solvers/solver.hpp"

namespace spgrad::detail {

// A factorisation, and the checks that the matrix isn't singular and that each answer is accurate.
// A tolerance that the caller sets, and that is met, overrides both. Where quick factors fail
// either check, safer ones decide.
class DirectSolver final : public Solver {
 public:
  // For automatic, cholesky, ldl and lu.
  DirectSolver(const SquareMatrix& matrix, Method method, std::optional<double> tolerance);

  SolveStats solve(const RightHandSides& sides, Task task) const override;
  bool is_cholesky() const override { return factorised_.is_cholesky; }

  // A SolveError if the matrix seems singular. Without a tolerance the constructor has checked
  // that.
  void check_not_singular() const;

  const Factorised& factorised() const { return factorised_; }

 private:
  struct Answer;
  // Solves, refines and rounds.
  template <class W>
  std::vector<Answer> answer(const Factorised& by, const Block<W>& x, const Block<const W>& b,
                             Task task, bool wants_residual) const;
  // For one column, whose first answer isn't sure.
  template <class W>
  Answer answer_again(const Answer& first, const Block<W>& x, const Block<const W>& b,
                      Task task) const;
  [[noreturn]] void refuse(const Answer& failed, Task task) const;

  // The next that doesn't find the matrix singular, or null.
  const Factorised* fallback_after(const Factorised& failed) const;
  // Aᴴ in rows of its own, so that one kernel gives every residual.
  const SquareMatrix& oriented(bool adjoint) const;

  std::optional<double> tolerance_;
  Factorised factorised_;
  std::array<Lazy<Factorised>, fallback_levels> fallbacks_;
  Lazy<SquareMatrix> adjoint_;
};

}  // namespace spgrad::detail
