#include "sparse/solvers/direct.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "src/error.hpp"
#include "src/format.hpp"

namespace spgrad::detail {
namespace {

// A backward error that refinement would hardly improve.
constexpr double small_backward_error = 256 * epsilon_of(DType::float64);
constexpr std::int64_t max_refinements = 10;
// Where the caller sets no tolerance. Rounding leaves up to epsilon × the condition number.
constexpr double default_tolerance = 1e-4;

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

void divide(Column x, ConstColumn scales) {
  const int shift = x.size() > scales.size() ? 1 : 0;
  for (std::size_t i = 0; i < x.size(); ++i) x[i] /= scales[i >> shift];
}

}  // namespace

DirectSolver::DirectSolver(const SquareMatrix& matrix, Method method,
                           std::optional<double> tolerance)
    : Solver(matrix), tolerance_(tolerance) {
  matrix.check_finite();
  if (method != Method::lu) try_cholesky(method == Method::cholesky);
  if (!factors_) factorise_lu();
}

void DirectSolver::try_cholesky(bool required) {
  // Left to choose, it takes only an asymmetry that can't matter to the answer.
  auto obstacle = matrix().why_not_positive_definite(required ? matrix().dtype() : DType::float64);
  if (!obstacle) {
    factors_ = cholesky(matrix());
    if (factors_) {
      scales_ = symmetric_scales(matrix());
      if (const auto why = why_singular()) fail<SolveError>("{}", *why);
      return;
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

// A matrix that is far from singular on any one scale isn't singular. The first scale suits most;
// the second suits a saddle point whose stiffness is tiny beside its constraints.
void DirectSolver::factorise_lu() {
  const auto why = try_lu(HostVector<double>(matrix().size(), 1.0));
  if (why && try_lu(diagonal_scales(matrix()))) fail<SolveError>("{}", *why);
}

// Returns why the matrix seems singular, if it does.
std::optional<std::string> DirectSolver::try_lu(ConstColumn first_cols) {
  factors_.reset();
  scales_ = equilibrating_scales(matrix(), first_cols);
  factors_ = lu(matrix(), scales_);
  if (factors_) return why_singular();
  return fmt::format(
      "{} is singular: one of its {} columns depends on the others; remove its null space, as a "
      "boundary condition would",
      matrix().name, matrix().size());
}

// Rounding turns the zero pivot of a singular matrix into a tiny one, and whether the residual
// shows that depends on b. Inverse iteration on the scaled matrix shows it whatever b is.
std::optional<std::string> DirectSolver::why_singular() const {
  const DType dtype = matrix().dtype();
  // A double-precision matrix suffers the factorisation's rounding besides its own.
  const double limit = 1 / (epsilon_of(dtype) * (real_dtype(dtype) == DType::float32 ? 2 : 8));

  HostVector<double> probe = matrix().new_column();
  std::minstd_rand random;
  for (double& part : probe) part = static_cast<double>(random()) * 0x1p-30 - 1;
  const auto growth = [&](bool adjoint) {
    const double before = norm(probe);
    divide(probe, adjoint ? scales_.cols : scales_.rows);
    factors_->solve(probe, adjoint);
    divide(probe, adjoint ? scales_.rows : scales_.cols);
    return norm(probe) / before;
  };
  // A random vector has about 1 / √n of any direction, and very seldom 10⁻⁴ of that.
  if (growth(false) * 1e4 * std::sqrt(static_cast<double>(probe.size())) < limit) return {};
  const double condition = growth(true);
  if (condition < limit) return {};
  return fmt::format(
      "{} is singular to {} precision: scaled, its condition number is {:.1e} or more, against a "
      "limit of {:.1e}; remove its null space, as a boundary condition would{}",
      matrix().name, dtype, std::isnan(condition) ? HUGE_VAL : condition, limit,
      dtype == wide_dtype(dtype) ? "" : ", or assemble it in double precision");
}

SolveStats DirectSolver::solve(Column x, ConstColumn b, Task task) const {
  std::copy(b.begin(), b.end(), x.begin());
  factors_->solve(x, task.adjoint);
  if (find_not_finite(x)) return {};  // an overflow, which the caller reports

  const double tolerance = tolerance_.value_or(default_tolerance);
  HostVector<double> r = matrix().new_column();
  Fit fit = matrix().fit(r, b, x, task.adjoint);
  std::int64_t steps = 0;
  for (double previous = HUGE_VAL; steps < max_refinements; ++steps) {
    if (fit.backward_error <= small_backward_error && fit.residual <= tolerance) break;
    if (fit.backward_error >= previous / 2) break;
    previous = fit.backward_error;
    factors_->solve(r, task.adjoint);
    for (std::size_t i = 0; i < x.size(); ++i) x[i] += r[i];
    fit = matrix().fit(r, b, x, task.adjoint);
  }

  // Rounding in rows far heavier than the rest says nothing about the answer.
  double judged = fit.residual;
  if (!tolerance_ && judged > tolerance) {
    judged = std::min(judged, weighted_ratio(r, b, task.adjoint ? scales_.cols : scales_.rows));
  }
  // Rounding to single precision raises the residual, but nothing could do better.
  if (matrix().dtype() != wide_dtype(matrix().dtype())) {
    matrix().round(x);
    if (find_not_finite(x)) return {};
    fit = matrix().fit(r, b, x, task.adjoint);
    if (tolerance_) judged = fit.residual;
  }
  if (!(judged <= tolerance)) {
    fail<SolveError>(
        "{} with {} left a relative residual of {:.2e}, above the tolerance of {:.2e}: the matrix "
        "is too near to singular for that in {}; scale or regularise it, or raise the tolerance",
        task.name(), matrix().name, judged, tolerance, matrix().dtype());
  }
  return {steps, fit.residual};
}

}  // namespace spgrad::detail
