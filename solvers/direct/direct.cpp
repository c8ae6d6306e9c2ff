#include "solvers/direct/direct.hpp"

#include <algorithm>
#include <cmath>

#include "solvers/direct/block_residual.hpp"
#include "solvers/direct/refinement.hpp"
#include "src/core/fail.hpp"
#include "src/core/format.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail {
namespace {

// After refinement. Where factors have lost a direction to rounding, their steps along it are tiny
// though the error isn't, and this is what shows it.
constexpr double refined_backward_error = 1e-11;

// LAPACK's bound, ‖|A⁻¹| (|r| + ε (|A| |x| + |b|))‖, taken norm by norm on the scaled matrix.
bool is_bounded(const Fit& fit, double inverse_bound) {
  return fit.weighted_residual * inverse_bound <= promised_error * fit.x_norm;
}

bool is_surely_accurate(const Fit& fit, double inverse_bound) {
  return fit.backward_error <= small_backward_error && is_bounded(fit, inverse_bound);
}

bool agree(ConstColumn x, ConstColumn y) {
  HostVector<double> difference(x.size());
  std::ranges::transform(x, y, difference.begin(), std::minus());
  return norm(difference) <= promised_error * norm(x);
}

}  // namespace

DirectSolver::DirectSolver(const SquareMatrix& matrix, Method method,
                           std::optional<double> tolerance)
    : Solver(matrix), tolerance_(tolerance) {
  matrix.check_finite();
  factorised_ = factorise(matrix, method);
  // Bad scales or pivots can make a matrix seem singular.
  std::optional<int> last_with_factors;
  while (factorised_.why_singular && factorised_.has_fallback()) {
    if (std::exchange(factorised_.factors, nullptr)) last_with_factors = factorised_.level;
    factorised_ = factorise(matrix, method, factorised_.level + 1);
  }
  if (!factorised_.factors && last_with_factors && tolerance) {
    factorised_ = factorise(matrix, method, *last_with_factors);
  }
  if (!factorised_.factors || !tolerance_) check_not_singular();
}

void DirectSolver::check_not_singular() const {
  if (factorised_.why_singular) fail<SolveError>("{}", *factorised_.why_singular);
}

const SquareMatrix& DirectSolver::oriented(bool adjoint) const {
  const SquareMatrix& a = matrix();
  if (!adjoint || factorised_.symmetry == Symmetry::exact) return a;
  return adjoint_.get([&] {
    const Tensor values = conjugated(raw::gather(a.wide_values, 0, a.pattern.transpose_map()));
    return std::make_shared<SquareMatrix>(
        SquareMatrix{a.pattern.transposed(), values, values, a.name});
  });
}

const Factorised* DirectSolver::fallback_after(const Factorised& failed) const {
  for (const Factorised* last = &failed; last->has_fallback();) {
    last = &fallbacks_[last->level].get([&] {
      auto next = std::make_shared<Factorised>(factorise(matrix(), Method::lu, last->level + 1));
      if (next->why_singular) next->factors.reset();
      return next;
    });
    if (last->factors) return last;
  }
  return nullptr;
}

struct DirectSolver::Answer {
  Refinement refinement;
  double residual;
  bool is_sure;  // that it is accurate, or that it meets the tolerance

  bool has_converged() const { return refinement.error <= promised_error; }
};

SolveStats DirectSolver::solve(const RightHandSides& sides, Task task) const {
  return matrix().visit([&]<class W>(const W* /*values*/) {
    const Block<W> x{reinterpret_cast<W*>(sides.x), sides.stride, sides.width};
    const Block<const W> b{reinterpret_cast<const W*>(sides.b), sides.stride, sides.width};
    SolveStats worst;
    if (task.is_half) {
      factorised_.cholesky<W>().solve_half(x, b, task.adjoint);
      if (!round_block(matrix(), x)) refuse_overflow(task);
      return worst;
    }
    std::vector<Answer> answers = answer(factorised_, x, b, task, sides.wants_residual);
    for (std::int64_t j = 0; j < x.width; ++j) {
      if (!answers[j].is_sure) {
        answers[j] =
            answer_again<W>(answers[j], {x.data + j, x.stride, 1}, {b.data + j, b.stride, 1}, task);
      }
      worst = worse(worst, {answers[j].refinement.steps, answers[j].residual});
    }
    return worst;
  });
}

template <class W>
auto DirectSolver::answer(const Factorised& by, const Block<W>& x, const Block<const W>& b,
                          Task task, bool wants_residual) const -> std::vector<Answer> {
  by.as<W>().solve(x, b, task.adjoint);
  const SquareMatrix& a = oriented(task.adjoint);
  const auto measure = [&] {
    return measure_fits<W>(a, x, b, task.adjoint ? by.scales.cols : by.scales.rows);
  };
  std::vector<Fit> fits = measure();

  const double inverse_bound = by.inverse.bounds[task.adjoint ? 1 : 0];
  std::vector<Refinement> refinements(x.width);
  for (std::int64_t j = 0; j < x.width; ++j) {
    if (fits[j].has_overflowed) refuse_overflow(task);
    refinements[j].is_active = !(fits[j].residual <= tolerance_.value_or(HUGE_VAL)) ||
                               (!by.why_singular && !is_surely_accurate(fits[j], inverse_bound));
  }
  const bool is_refined = std::ranges::any_of(refinements, &Refinement::is_active);
  refine(refinements, by.as<W>(), a, x, b, task.adjoint);

  // A backward error of 1 is harmless in a row whose unknowns should all be 0. So it counts only
  // where the steps' own errors may matter, once the scales have magnified them.
  const auto can_trust_steps = [&](std::int64_t j) {
    const double contraction = by.inverse.contraction;
    return by.is_cholesky || (contraction < 1 && is_bounded(fits[j], contraction * inverse_bound));
  };
  bool is_stale = false;  // whether the fits are too old to judge by
  for (std::int64_t j = 0; j < x.width && is_refined && !by.is_cholesky; ++j) {
    is_stale = is_stale || refinements[j].steps > 1 || !can_trust_steps(j);
  }
  if (is_stale) fits = measure();
  std::vector<Answer> answers;
  answers.reserve(x.width);
  for (std::int64_t j = 0; j < x.width; ++j) {
    Answer& one = answers.emplace_back(Answer{refinements[j], fits[j].residual, false});
    one.is_sure = one.has_converged() &&
                  (can_trust_steps(j) || fits[j].backward_error <= refined_backward_error);
  }

  const bool has_changed = is_refined || matrix().dtype() != wide_dtype(matrix().dtype());
  if (has_changed && !round_block(matrix(), x)) refuse_overflow(task);
  if (has_changed && (tolerance_ || wants_residual)) fits = measure();
  for (std::int64_t j = 0; j < x.width; ++j) {
    answers[j].residual = fits[j].residual;
    if (!tolerance_) continue;
    const bool is_met = fits[j].residual <= *tolerance_;
    if (!is_met && (answers[j].is_sure || by.why_singular)) refuse(answers[j], task);
    answers[j].is_sure = is_met;
  }
  return answers;
}

// By each fallback in turn, until one is sure of its answer or confirms the first. The fallbacks
// share their pivots' order and may err alike, so they can't confirm each other.
template <class W>
auto DirectSolver::answer_again(const Answer& first, const Block<W>& x, const Block<const W>& b,
                                Task task) const -> Answer {
  const std::int64_t n = matrix().size();
  HostVector<double> side = copy_column(b, n, 0);
  const bool may_stand = !tolerance_ && first.has_converged();
  bool is_disputed = false;
  for (const Factorised* by = fallback_after(factorised_); by != nullptr;
       by = fallback_after(*by)) {
    HostVector<double> column = matrix().new_column();
    const Answer next = answer<W>(*by, as_block<W>(column), as_block<W>(side), task, true)[0];
    if (next.is_sure) {
      for (std::int64_t i = 0; i < n; ++i) *x[i] = *as_block<W>(column)[i];
      return next;
    }
    if (!may_stand || !next.has_converged()) continue;
    if (agree(copy_column<W>(x, n, 0), column)) return first;
    is_disputed = true;
  }
  if (!may_stand || is_disputed || !factorised_.inverse.is_stable) refuse(first, task);
  return first;
}

void DirectSolver::refuse(const Answer& failed, Task task) const {
  if (tolerance_) {
    check_not_singular();
    fail<SolveError>(
        "{} with {} left a relative residual of {:.2e}, above the tolerance of {:.2e}: rounding to "
        "{} allows no less; raise the tolerance, or leave it unset",
        task.name(), matrix().name, failed.residual, *tolerance_, matrix().dtype());
  }
  fail<SolveError>(
      "{} with {} may be wrong by {:.1e} of its norm after {} steps of refinement: the matrix is "
      "too "
      "near to singular; regularise it, or set a tolerance to accept a small residual",
      task.name(), matrix().name, failed.has_converged() ? 1.0 : failed.refinement.error,
      failed.refinement.steps);
}

}  // namespace spgrad::detail
