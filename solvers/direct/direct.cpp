#include "solvers/direct/direct.hpp"

#include <algorithm>
#include <cmath>

#include "solvers/direct/block_residual.hpp"
#include "src/core/fail.hpp"
#include "src/core/format.hpp"
#include "src/core/scratch.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail {
namespace {

// A backward error that refinement would hardly improve.
constexpr double small_backward_error = 256 * epsilon_of(DType::float64);
// The largest error to return, relative to ‖x‖.
constexpr double promised_error = 1e-6;
// Each at least halves the error.
constexpr std::int64_t max_refinements = 30;

// LAPACK's bound, ‖|A⁻¹| (|r| + ε (|A| |x| + |b|))‖, taken norm by norm on the scaled matrix.
bool is_surely_accurate(const Fit& fit, double inverse_bound) {
  return fit.backward_error <= small_backward_error &&
         fit.weighted_residual * inverse_bound <= promised_error * fit.x_norm;
}

// With precise residuals each step is the error that was left, as in LAPACK's xGERFSX.
struct Refinement {
  bool is_active = false;
  std::int64_t steps = 0;
  double error = 0;  // an estimate, relative to ‖x‖

  // Whether to take a step of this relative size.
  bool accepts(double size) {
    // Steps that have stopped shrinking may be this much smaller than the error.
    constexpr double stall_factor = 1e3;
    if (steps > 0 ? !(size < error / 2) : !std::isfinite(size)) {
      error = stall_factor * size;
      return is_active = false;
    }
    // The solution itself was the step before the first.
    const double next_size = size * size / (steps == 0 ? 1 : error);
    error = size;
    is_active =
        ++steps < max_refinements && (next_size > small_backward_error || error > promised_error);
    return true;
  }
};

// One step, for the columns that are still active.
template <class W>
void refine_once(std::vector<Refinement>& columns, const Multifrontal<W>& factors,
                 const SquareMatrix& oriented, const Block<W>& x, const Block<const W>& b,
                 bool adjoint) {
  std::vector<std::int64_t> active;
  for (std::int64_t j = 0; j < x.width; ++j) {
    if (columns[j].is_active) active.push_back(j);
  }
  const std::int64_t width = std::ssize(active);
  const std::int64_t n = oriented.size();
  const bool is_whole = width == x.width;
  const Scratch memory((is_whole ? 2 : 3) * n * width, sizeof(W));
  const Block<W> residual{memory.data<W>(), width, width};
  const Block<W> step{residual[n], width, width};
  const Block<W> active_b{step[n], width, width};
  const auto for_each_element = [&](const auto& body) {
    for (std::int64_t i = 0; i < n; ++i) {
      for (std::int64_t k = 0; k < width; ++k) body(i, k, active[k]);
    }
  };

  if (!is_whole) {
    for_each_element([&](std::int64_t i, std::int64_t k, std::int64_t j) {
      step[i][k] = x[i][j];
      active_b[i][k] = b[i][j];
    });
  }
  const Block<const W> known = is_whole ? x : step;
  const std::vector<double> x_norms = column_norms<W>(known, n);
  precise_residual<W>(residual, oriented, known, is_whole ? b : active_b);
  factors.solve(step, residual, adjoint);
  const std::vector<double> step_norms = column_norms<W>(step, n);
  std::vector<char> is_taken(width);
  for (std::int64_t k = 0; k < width; ++k)
    is_taken[k] = columns[active[k]].accepts(step_norms[k] / x_norms[k]);
  for_each_element([&](std::int64_t i, std::int64_t k, std::int64_t j) {
    if (is_taken[k]) x[i][j] += step[i][k];
  });
}

}  // namespace

DirectSolver::DirectSolver(const SquareMatrix& matrix, Method method,
                           std::optional<double> tolerance)
    : Solver(matrix), tolerance_(tolerance) {
  matrix.check_finite();
  factorised_ = factorise(matrix, method);
  // Bad scales or pivots can make a matrix seem singular.
  if (factorised_.why_singular && factorised_.has_safer) {
    const bool had_factors = std::exchange(factorised_.factors, nullptr) != nullptr;
    factorised_ = factorise_safely(matrix);
    if (!factorised_.factors && had_factors && tolerance) factorised_ = factorise(matrix, method);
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

SolveStats DirectSolver::solve(const RightHandSides& sides, Task task) const {
  return matrix().visit([&]<class W>(const W* /*values*/) {
    const Block<W> x{reinterpret_cast<W*>(sides.x), sides.stride, sides.width};
    const Block<const W> b{reinterpret_cast<const W*>(sides.b), sides.stride, sides.width};
    if (!task.is_half) return solve_block(factorised_, x, b, task, sides.wants_residual);
    factorised_.as<W>().solve_half(x, b, task.adjoint);
    if (!round_block(matrix(), x)) refuse_overflow(task);
    return SolveStats{};
  });
}

template <class W>
SolveStats DirectSolver::solve_block(const Factorised& by, const Block<W>& x,
                                     const Block<const W>& b, Task task,
                                     bool wants_residual) const {
  by.as<W>().solve(x, b, task.adjoint);
  const SquareMatrix& a = oriented(task.adjoint);
  const ConstColumn row_scales = task.adjoint ? by.scales.cols : by.scales.rows;
  std::vector<Fit> fits = measure_fits<W>(a, x, b, row_scales);
  const auto meets_tolerance = [&](const Fit& fit) {
    return fit.residual <= tolerance_.value_or(HUGE_VAL);
  };

  const double inverse_bound = by.inverse_bounds[task.adjoint ? 1 : 0];
  std::vector<Refinement> refinements(x.width);
  for (std::int64_t j = 0; j < x.width; ++j) {
    if (fits[j].has_overflowed) refuse_overflow(task);
    refinements[j].is_active = !meets_tolerance(fits[j]) ||
                               (!by.why_singular && !is_surely_accurate(fits[j], inverse_bound));
  }
  const bool needs_refinement = std::ranges::any_of(refinements, &Refinement::is_active);
  while (std::ranges::any_of(refinements, &Refinement::is_active)) {
    refine_once(refinements, by.as<W>(), a, x, b, task.adjoint);
  }
  const bool is_single = matrix().dtype() != wide_dtype(matrix().dtype());
  if ((needs_refinement || is_single) && !round_block(matrix(), x)) refuse_overflow(task);
  if ((needs_refinement || is_single) && (tolerance_ || wants_residual)) {
    fits = measure_fits<W>(a, x, b, row_scales);
  }

  SolveStats worst;
  for (std::int64_t j = 0; j < x.width; ++j) {
    const Refinement& refinement = refinements[j];
    const bool is_accurate = refinement.error <= promised_error;
    const bool is_accepted = tolerance_ ? meets_tolerance(fits[j]) : is_accurate;
    if (!is_accepted && !is_accurate && by.has_safer && !by.why_singular) {
      const Factorised& safer =
          safer_.get([&] { return std::make_shared<Factorised>(factorise_safely(matrix())); });
      if (!safer.why_singular) return solve_block(safer, x, b, task, wants_residual);
    }
    if (!is_accepted && tolerance_) {
      check_not_singular();
      fail<SolveError>(
          "{} with {} left a relative residual of {:.2e}, above the tolerance of {:.2e}: rounding "
          "to {} allows no less; raise the tolerance, or leave it unset",
          task.name(), matrix().name, fits[j].residual, *tolerance_, matrix().dtype());
    }
    if (!is_accepted) {
      fail<SolveError>(
          "{} with {} may be wrong by {:.1e} of its norm after {} steps of refinement: the matrix "
          "is too near to singular; regularise it, or set a tolerance to accept a small residual",
          task.name(), matrix().name, refinement.error, refinement.steps);
    }
    worst = worse(worst, {refinement.steps, fits[j].residual});
  }
  return worst;
}

}  // namespace spgrad::detail
