#include "solvers/direct/factorise.hpp"

#include <algorithm>

#include "solvers/direct/cached_analyses.hpp"
#include "solvers/direct/matching.hpp"
#include "solvers/direct/numeric/staged_factors.hpp"
#include "solvers/direct/scaling.hpp"
#include "src/core/fail.hpp"
#include "src/core/format.hpp"

namespace spgrad::detail {
namespace {

constexpr Recipe cholesky_recipe(Symmetry symmetry) {
  return {symmetry, {{.must_be_positive = true}, 0}};
}

// The usual threshold, which seldom delays a pivot and seldom lets entries grow.
constexpr Recipe quick_recipe(Symmetry symmetry) {
  return {symmetry, {{.threshold = 0.01}, 0.01}, 32, true};
}

constexpr Recipe rook_recipe(bool may_give_up) {
  return {Symmetry::none, {{.threshold = 0.1, .checks_row = true}, 0.5}, 64, may_give_up};
}

Factorised without_factors(const SquareMatrix& matrix) {
  Factorised result;
  result.why_singular = fmt::format(
      "{} is singular: one of its {} columns depends on the others; remove its null space, as a "
      "boundary condition would",
      matrix.name, matrix.size());
  return result;
}

// `row_sources` is as for reduced_structure. Without it the diagonal may have gaps.
Factorised attempt(const SquareMatrix& matrix, const Recipe& recipe, Scales scales,
                   const std::optional<IndexVector>& row_sources = {}) {
  const bool is_cholesky = recipe.pivoting.test.must_be_positive;
  const bool is_hermitian = recipe.symmetry != Symmetry::none;
  auto factors = matrix.visit([&]<class W>(const W* values) -> std::unique_ptr<const Factors> {
    const auto check_size = [&](double entries) {
      check_factor_fits(recipe, matrix.size(), (is_hermitian ? 1 : 2) * entries * sizeof(W));
    };
    const Structure structure = row_sources
                                    ? reduced_structure(matrix.pattern, *row_sources, check_size)
                                    : whole_structure(matrix.pattern, check_size);
    if (structure.stages)
      return factorise_stages(structure.stages, matrix.pattern.view(), values, scales, recipe);
    const Scales none;  // without a choice of pivots, scales change nothing
    return Multifrontal<W>::make(structure.whole, values, is_cholesky ? none : scales, recipe);
  });
  if (!factors) return without_factors(matrix);

  Factorised result{std::move(factors), std::move(scales), recipe.symmetry, is_cholesky};
  result.inverse =
      probe_inverse(matrix, *result.factors, result.scales, {is_hermitian, !is_cholesky});
  if (const auto condition = result.inverse.singular_condition) {
    result.why_singular = singular_within_rounding(matrix, *condition);
  }
  return result;
}

enum class ScaleSource { rows_first, by_matching };

Factorised matched_lu(const SquareMatrix& matrix, const Recipe& recipe, ScaleSource scaling) {
  Scales scales = equilibrating_scales(matrix, {});  // which also names a column of zeros
  auto matching = match_rows(matrix);
  if (!matching) return without_factors(matrix);
  if (scaling == ScaleSource::by_matching && matching->scales)
    scales = std::move(*matching->scales);
  return attempt(matrix, recipe, std::move(scales), std::move(matching->row_sources));
}

Symmetry symmetry_of(const MirrorCheck& check) {
  return check.is_exact ? Symmetry::exact : Symmetry::rounded;
}

// A saddle point has no more constraints than other unknowns, and a delayed one soon meets a
// partner. Matching would spoil its symmetry, and add more fill. Beyond that, the rows are out of
// order.
bool can_keep_order(const SquareMatrix& matrix, const SymmetricScales& balanced) {
  return 2 * balanced.weak_rows <= matrix.size();
}

Factorised quick_lu(const SquareMatrix& matrix, ConstColumn shares) {
  constexpr Recipe recipe = quick_recipe(Symmetry::none);
  if (std::ranges::min(shares) >= weak_share) {
    return attempt(matrix, recipe, equilibrating_scales(matrix, {}), IndexVector());
  }
  if (has_symmetric_pattern(matrix.pattern)) {
    // Measured on these scales, the constraints don't dwarf a small stiffness.
    const SymmetricScales balanced = symmetric_scales(matrix, shares);
    if (can_keep_order(matrix, balanced)) {
      return attempt(matrix, recipe, equilibrating_scales(matrix, balanced.scales));
    }
  }
  return matched_lu(matrix, recipe, ScaleSource::by_matching);
}

Factorised factorise_quickly(const SquareMatrix& matrix, Method method) {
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
        Factorised result = attempt(matrix, cholesky_recipe(symmetry_of(check)), {scales, scales});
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
    const SymmetricScales balanced = symmetric_scales(matrix, shares);
    const MirrorCheck check = matrix.check_mirrors(balanced.scales, precision);
    if (method == Method::ldl && check.why_not_hermitian) {
      fail<SolveError>("{}; LDL needs both triangles of a Hermitian matrix, and LU doesn't",
                       *check.why_not_hermitian);
    }
    if (!check.why_not_hermitian && can_keep_order(matrix, balanced)) {
      return attempt(matrix, quick_recipe(symmetry_of(check)), {balanced.scales, balanced.scales});
    }
  }
  return quick_lu(matrix, shares);
}

}  // namespace

Factorised factorise(const SquareMatrix& matrix, Method method, int level) {
  if (level == 0) return factorise_quickly(matrix, method);
  const bool is_last = level == fallback_levels;
  Factorised result = matched_lu(matrix, rook_recipe(!is_last),
                                 is_last ? ScaleSource::by_matching : ScaleSource::rows_first);
  result.level = level;
  return result;
}

}  // namespace spgrad::detail
