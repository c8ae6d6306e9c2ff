#include "solvers/direct/factorise.hpp"

#include <algorithm>
#include <cmath>

#include "solvers/direct/matching.hpp"
#include "solvers/direct/scaling.hpp"
#include "solvers/singularity.hpp"
#include "src/core/fail.hpp"
#include "src/core/format.hpp"

namespace spgrad::detail {
namespace {

constexpr Pivoting positive_pivots{{.must_be_positive = true}, 0};
// The usual threshold, which seldom delays a pivot and seldom lets entries grow.
constexpr Pivoting quick_pivots{{.threshold = 0.01}, 0.01};
constexpr Pivoting rook_pivots{{.threshold = 0.1, .checks_row = true}, 0.5};
constexpr std::int64_t quick_delays = 32;
constexpr std::int64_t rook_delays = 512;

// A diagonal element with less than this share of its row is likely to fail as a pivot.
constexpr double weak_share = 1e-3;
// On a pattern as symmetric as this, such as a saddle point's, a delayed pivot soon meets a
// partner. Matching would spoil the symmetry, and add more fill.
constexpr double symmetric_pattern = 0.9;

// ---- What the pattern keeps; see Note [Plans]

struct PatternSymmetry final : Plan {
  explicit PatternSymmetry(const Pattern& pattern) : share(structural_symmetry(pattern.view())) {}
  double share;
};

// The analysis for the last order of the rows. It depends on values only through that key.
struct LastMatching final : Plan {
  struct Entry {
    IndexVector row_sources;
    Analysis analysis;
  };
  mutable std::shared_ptr<const Entry> entry;  // under a GlobalLock
};

std::shared_ptr<const Analysis> analysis_for(const SquareMatrix& matrix, const Recipe& recipe,
                                             const IndexVector& row_sources) {
  const Pattern& pattern = matrix.pattern;
  const auto analyse = [&](std::span<const std::int32_t> sources) {
    return Analysis(pattern.view(), sources, [&](double entries) {
      const double sides = recipe.symmetry == Symmetry::none ? 2 : 1;
      check_factor_fits(
          recipe, pattern.rows(),
          sides * entries * static_cast<double>(element_size(wide_dtype(matrix.dtype()))));
    });
  };
  if (std::ranges::is_sorted(row_sources)) {
    const Plan& plan = pattern.analyses().fronts.get(
        [&] { return std::unique_ptr<Analysis>(new Analysis(analyse({}))); });
    return {pattern.share(), static_cast<const Analysis*>(&plan)};
  }
  const auto& last = static_cast<const LastMatching&>(
      pattern.analyses().matched_fronts.get([] { return std::make_shared<LastMatching>(); }));
  auto entry = [&] {
    const GlobalLock<LastMatching> lock;
    return last.entry;
  }();
  if (!entry || entry->row_sources != row_sources) {
    entry.reset(new LastMatching::Entry{row_sources, analyse(row_sources)});
    auto replaced = entry;  // so that the old one is freed after the lock
    const GlobalLock<LastMatching> lock;
    last.entry.swap(replaced);
  }
  return {entry, &entry->analysis};
}

bool has_symmetric_pattern(const Pattern& pattern) {
  const Plan& plan =
      pattern.analyses().symmetry.get([&] { return std::make_shared<PatternSymmetry>(pattern); });
  return static_cast<const PatternSymmetry&>(plan).share >= symmetric_pattern;
}

// ---- The attempts

Factorised without_factors(const SquareMatrix& matrix) {
  Factorised result;
  result.why_singular = fmt::format(
      "{} is singular: one of its {} columns depends on the others; remove its null space, as a "
      "boundary condition would",
      matrix.name, matrix.size());
  return result;
}

Factorised attempt(const SquareMatrix& matrix, const Recipe& recipe, Scales scales,
                   const IndexVector& row_sources = {}) {
  const bool is_cholesky = recipe.pivoting.test.must_be_positive;
  const Scales none;  // without a choice of pivots, scales change nothing
  auto factors = matrix.visit([&]<class W>(const W* values) -> std::unique_ptr<const Factors> {
    return Multifrontal<W>::make(analysis_for(matrix, recipe, row_sources), values,
                                 is_cholesky ? none : scales, recipe);
  });
  Factorised result =
      factors ? Factorised{std::move(factors), std::move(scales), recipe.symmetry, is_cholesky}
              : without_factors(matrix);
  result.has_safer = !is_cholesky && !recipe.pivoting.test.checks_row;
  if (result.factors) {
    InverseEstimate estimate = probe_inverse(matrix, *result.factors, result.scales,
                                             {recipe.symmetry != Symmetry::none, is_cholesky});
    result.inverse_bounds = estimate.bounds;
    result.why_singular = std::move(estimate.why_singular);
  }
  return result;
}

Factorised attempt_matched(const SquareMatrix& matrix, const Recipe& recipe) {
  Scales plain = equilibrating_scales(matrix, {});  // which also names a column of zeros
  auto matching = match_rows(matrix);
  if (!matching) return without_factors(matrix);
  return attempt(matrix, recipe, std::move(matching->scales).value_or(std::move(plain)),
                 matching->row_sources);
}

Factorised attempt_lu(const SquareMatrix& matrix, ConstColumn shares) {
  const Recipe recipe{Symmetry::none, quick_pivots, quick_delays};
  if (std::ranges::min(shares) >= weak_share) {
    return attempt(matrix, recipe, equilibrating_scales(matrix, {}));
  }
  if (!has_symmetric_pattern(matrix.pattern)) return attempt_matched(matrix, recipe);
  return attempt(matrix, recipe, equilibrating_scales(matrix, symmetric_scales(matrix, shares)));
}

Symmetry symmetry_of(const MirrorCheck& check) {
  return check.is_exact ? Symmetry::exact : Symmetry::rounded;
}

}  // namespace

Factorised factorise(const SquareMatrix& matrix, Method method) {
  // Left to choose, it takes only an asymmetry that can't matter to the answer.
  const DType precision = method == Method::automatic ? DType::float64 : matrix.dtype();
  bool may_be_hermitian = method != Method::lu;
  if (method == Method::automatic || method == Method::cholesky) {
    HostVector<double> scales;
    auto obstacle = matrix.why_not_positive_diagonal(scales);
    if (!obstacle) {
      MirrorCheck check = matrix.check_mirrors(scales, precision);
      obstacle = std::move(check.why_not_hermitian);
      may_be_hermitian = !obstacle;
      if (may_be_hermitian) {
        Factorised result =
            attempt(matrix, {symmetry_of(check), positive_pivots}, {scales, scales});
        if (result.factors) return result;
        obstacle = fmt::format(
            "{} is not positive definite: it is indefinite or singular, as a pivot among its {} "
            "rows came out at 0 or less",
            matrix.name, matrix.size());
      }
    }
    if (method == Method::cholesky) {
      fail<SolveError>("{}; Cholesky needs a symmetric positive definite matrix, and LU doesn't",
                       *obstacle);
    }
  }

  const HostVector<double> shares = diagonal_shares(matrix);
  if (may_be_hermitian) {
    const HostVector<double> scales = symmetric_scales(matrix, shares);
    const MirrorCheck check = matrix.check_mirrors(scales, precision);
    if (!check.why_not_hermitian) {
      return attempt(matrix, {symmetry_of(check), quick_pivots, quick_delays}, {scales, scales});
    }
    if (method == Method::ldl) {
      fail<SolveError>("{}; LDL needs both triangles of a Hermitian matrix, and LU doesn't",
                       *check.why_not_hermitian);
    }
  }
  return attempt_lu(matrix, shares);
}

Factorised factorise_safely(const SquareMatrix& matrix) {
  return attempt_matched(matrix, {Symmetry::none, rook_pivots, rook_delays});
}

}  // namespace spgrad::detail
