#include "solvers/direct/direct.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "solvers/singularity.hpp"
#include "src/core/fail.hpp"
#include "src/core/format.hpp"

namespace spgrad::detail {
namespace {

// A backward error that refinement would hardly improve.
constexpr double small_backward_error = 256 * epsilon_of(DType::float64);
// The largest error to return, relative to ‖x‖.
constexpr double promised_error = 1e-6;
// Each at least halves the error.
constexpr std::int64_t max_refinements = 30;
// A random vector with elements near 1 very seldom has less than this of any direction.
constexpr double least_component = 1e-4;
// An inverse up to this size lets an ordinary residual vouch for the promised error.
constexpr double modest_inverse = 1e8;

// The power of two that brings `size` into [1, 2).
double scale_for(double size) { return std::ldexp(1.0, std::min(-std::ilogb(size), 1000)); }

Scales symmetric_scales(const SquareMatrix& matrix) {
  HostVector<double> scales;
  scales.reserve(matrix.size());
  for (const auto pivot : matrix.diagonal()) scales.push_back(1 / std::sqrt(pivot.real()));
  return {scales, scales};
}

// Column scales that would bring a symmetric matrix's diagonal to 1, and then its constraints,
// which have none.
HostVector<double> diagonal_scales(const SquareMatrix& matrix) {
  const CsrView a = matrix.pattern.view();
  const auto pivots = matrix.diagonal();
  const auto of_pivot = [&](std::int64_t i) {
    return pivots[i] == 0.0 ? 0 : scale_for(std::sqrt(magnitude(pivots[i])));
  };
  HostVector<double> scales(a.rows);
  matrix.visit([&](const auto* values) {
    for (std::int64_t row = 0; row < a.rows; ++row) {
      scales[row] = of_pivot(row);
      if (scales[row] != 0) continue;
      double largest = 0;
      for (std::int64_t e = a.offsets[row]; e < a.offsets[row + 1]; ++e) {
        largest = std::max(largest, magnitude(values[e]) * of_pivot(a.columns[e]));
      }
      scales[row] = std::isnormal(largest) ? scale_for(largest) : 1;
    }
  });
  return scales;
}

// Rows first and then columns, each to a largest entry near 1. The rows are measured as if the
// columns had been scaled by `first_cols`.
Scales equilibrating_scales(const SquareMatrix& matrix, ConstColumn first_cols) {
  const CsrView a = matrix.pattern.view();
  const auto invert = [&](double& largest, const char* line, std::int64_t index) {
    if (largest == 0) {
      fail<SolveError>("{} is singular: {} {} has no entry but zeros; give it one", matrix.name,
                       line, index);
    }
    largest = scale_for(largest);
  };
  Scales scales{HostVector<double>(a.rows, 0.0), HostVector<double>(a.rows, 0.0)};
  matrix.visit([&](const auto* values) {
    for (std::int64_t row = 0; row < a.rows; ++row) {
      double& scale = scales.rows[row];
      for (std::int64_t e = a.offsets[row]; e < a.offsets[row + 1]; ++e) {
        scale = std::max(scale, magnitude(values[e]) * first_cols[a.columns[e]]);
      }
      invert(scale, "row", row);
      for (std::int64_t e = a.offsets[row]; e < a.offsets[row + 1]; ++e) {
        double& largest = scales.cols[a.columns[e]];
        largest = std::max(largest, magnitude(values[e]) * scale);
      }
    }
  });
  for (std::int64_t col = 0; col < a.cols; ++col) invert(scales.cols[col], "column", col);
  return scales;
}

HostVector<double> divided(ConstColumn x, ConstColumn scales) {
  const int shift = x.size() > scales.size() ? 1 : 0;
  HostVector<double> result(x.size());
  for (std::size_t i = 0; i < x.size(); ++i) result[i] = x[i] / scales[i >> shift];
  return result;
}

}  // namespace

DirectSolver::DirectSolver(const SquareMatrix& matrix, Method method,
                           std::optional<double> tolerance)
    : Solver(matrix), tolerance_(tolerance) {
  matrix.check_finite();
  if (method != Method::lu) try_cholesky(method == Method::cholesky);
  if (!factors_) factorise_lu();
  if (!factors_ || !tolerance_) check_not_singular();
}

void DirectSolver::check_not_singular() const {
  if (why_singular_) fail<SolveError>("{}", *why_singular_);
}

void DirectSolver::try_cholesky(bool required) {
  // Left to choose, it takes only an asymmetry that can't matter to the answer.
  auto obstacle = matrix().why_not_positive_definite(required ? matrix().dtype() : DType::float64);
  if (!obstacle) {
    factors_ = cholesky(matrix());
    if (factors_) {
      scales_ = symmetric_scales(matrix());
      return probe_inverse();
    }
    obstacle = fmt::format(
        "{} is not positive definite: it is indefinite or singular, as a pivot among its {} rows "
        "came out at 0 or less",
        matrix().name, matrix().size());
  }
  if (required) {
    fail<SolveError>("{}; Cholesky needs a symmetric positive definite matrix, and LU doesn't",
                     *obstacle);
  }
}

// The scale decides the pivots, and bad ones can make a matrix seem singular. The first suits most;
// the second suits a saddle point whose stiffness is tiny beside its constraints.
void DirectSolver::factorise_lu() {
  const HostVector<double> unscaled(matrix().size(), 1.0);
  try_lu(unscaled);
  if (!why_singular_) return;
  const bool had_factors = factors_ != nullptr;
  try_lu(diagonal_scales(matrix()));
  if (!factors_ && had_factors && tolerance_) try_lu(unscaled);
}

void DirectSolver::try_lu(ConstColumn first_cols) {
  factors_.reset();
  why_singular_.reset();
  scales_ = equilibrating_scales(matrix(), first_cols);
  factors_ = lu(matrix(), scales_);
  if (factors_) return probe_inverse();
  why_singular_ = fmt::format(
      "{} is singular: one of its {} columns depends on the others; remove its null space, as a "
      "boundary condition would",
      matrix().name, matrix().size());
}

// Inverse iteration on the scaled matrix, for as few half steps as settle the matter. It bounds the
// inverse, and only a large one calls for the test of Note [Singular].
void DirectSolver::probe_inverse() {
  constexpr double safety = 64;  // for the norm of the scaled matrix, and for sums of roundings
  const double suspect_inverse = 1 / (safety * epsilon_of(matrix().dtype()) *
                                      static_cast<double>(longest_row(matrix().pattern.view())));

  HostVector<double> p = matrix().new_column();
  std::minstd_rand random;
  for (double& part : p) part = static_cast<double>(random()) * 0x1p-30 - 1;
  p = divided(p, scales_.rows);
  HostVector<double> v = p;
  factors_->solve(v, false);
  const double growth = norm(divided(v, scales_.cols));
  inverse_bound_ = growth / least_component;
  if (inverse_bound_ < std::min(suspect_inverse, modest_inverse)) return;

  HostVector<double> w = divided(divided(v, scales_.cols), scales_.cols);
  for (double& part : w) part /= growth;
  factors_->solve(w, true);
  const double condition = norm(divided(w, scales_.rows));
  inverse_bound_ = std::sqrt(inverse_bound_) * std::sqrt(condition);
  if (condition < suspect_inverse || !is_singular(matrix(), *factors_, scales_, p, v)) return;
  why_singular_ = singular_within_rounding(matrix(), condition);
}

// LAPACK's bound, ‖|A⁻¹| (|r| + ε (|A| |x| + |b|))‖, taken norm by norm on the scaled matrix.
bool DirectSolver::is_surely_accurate(const Residual& residual, ConstColumn x, bool adjoint) const {
  const double backward_error = residual.backward_error();
  const double slack = (backward_error + epsilon_of(DType::float64)) *
                       weighted_norm(residual.sizes, adjoint ? scales_.cols : scales_.rows);
  const double bound =
      std::ranges::max(adjoint ? scales_.rows : scales_.cols) * slack * inverse_bound_;
  return backward_error <= small_backward_error && bound <= promised_error * norm(x);
}

// With precise residuals each step is the error that was left, as in LAPACK's xGERFSX.
DirectSolver::Refinement DirectSolver::refine(const Equations& equations, Column x) const {
  // Steps that have stopped shrinking may be this much smaller than the error.
  constexpr double stall_factor = 1e3;
  Refinement refinement{0, HUGE_VAL};
  while (refinement.steps < max_refinements && refinement.error > small_backward_error) {
    HostVector<double> step = precise_residual(equations, x);
    factors_->solve(step, equations.adjoint);
    const double size = norm(step) / norm(x);
    if (!(size < refinement.error / 2)) return {refinement.steps, stall_factor * size};
    for (std::size_t i = 0; i < x.size(); ++i) x[i] += step[i];
    refinement = {refinement.steps + 1, size};
  }
  return refinement;
}

void DirectSolver::solve(std::span<RightHandSide> block, Task task) const {
  std::vector<Column> columns;
  columns.reserve(block.size());
  for (const RightHandSide& side : block) {
    std::ranges::copy(side.b, side.x.begin());
    columns.push_back(side.x);
  }
  factors_->solve_block(columns, task.adjoint);
  for (RightHandSide& side : block) side.stats = verify(side.x, side.b, task);
}

SolveStats DirectSolver::verify(Column x, ConstColumn b, Task task) const {
  if (find_not_finite(x)) return {};  // an overflow, which the caller reports

  const Equations equations{matrix(), b, task.adjoint};
  Residual residual(equations, x);
  const auto meets_tolerance = [&] { return residual.relative <= tolerance_.value_or(HUGE_VAL); };
  Refinement refinement;
  if (!meets_tolerance() || (!why_singular_ && !is_surely_accurate(residual, x, task.adjoint))) {
    refinement = refine(equations, x);
  }
  matrix().round(x);
  if (find_not_finite(x)) return {};
  if (refinement.steps > 0 || matrix().dtype() != wide_dtype(matrix().dtype()))
    residual = {equations, x};

  if (tolerance_ && !meets_tolerance()) {
    check_not_singular();
    fail<SolveError>(
        "{} with {} left a relative residual of {:.2e}, above the tolerance of {:.2e}: rounding to "
        "{} allows no less; raise the tolerance, or leave it unset",
        task.name(), matrix().name, residual.relative, *tolerance_, matrix().dtype());
  }
  if (!tolerance_ && !(refinement.error <= promised_error)) {
    fail<SolveError>(
        "{} with {} may be wrong by {:.1e} of its norm after {} steps of refinement: the matrix is "
        "too near to singular; regularise it, or set a tolerance to accept a small residual",
        task.name(), matrix().name, refinement.error, refinement.steps);
  }
  return {refinement.steps, residual.relative};
}

}  // namespace spgrad::detail
