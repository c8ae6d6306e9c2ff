#include "solvers/preconditioners/multigrid/drift.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>

namespace spgrad::detail::multigrid {
namespace {

// A link may move by a multiple of the lesser of its two weights, plus a share of its row's
// heaviest.
struct Allowance {
  double of_link, of_heaviest;
};

// So a strong link may change by a factor of about 3, but may not be cut, and a weak one may not
// become strong.
constexpr Allowance usual_allowance{1, 0.27};
// An interpolation that was smoothed for a slower flow undoes a faster one's upwinding.
constexpr Allowance flow_allowance{0.5, 0.27};
// Within blocks and on coarse levels, many entries are sums that cancel, and mean little alone.
constexpr Allowance loose_allowance{1, 0.75};
// Even a weak link matters if it changes tenfold in many rows, as with growing anisotropy.
constexpr Allowance weak_link_allowance{8, 0.003};

// How much further A v may fall below 0 in a row, as a share of D v. That shows a change of units,
// which spoils the near-null vector v long before it alters any link much.
constexpr double max_new_shortfall = 0.01;
// Where A v is above 0, as at a boundary, P makes v sag. That is wrong once the leak has closed.
constexpr double min_leak = 1e-5;
constexpr double max_leak_decay = 8;

// What only a coarse level shows, such as a reaction that has faded, it shows in many rows.
constexpr std::int64_t max_sampled_rows = 2048;
constexpr std::int64_t sampled_rows_per_outlier = 32;

// `sizes` are those of a smooth error's elements, which make the comparison independent of units.
template <class W>
struct RowComparison {
  CsrView links;
  const W *values, *diagonal, *old_values, *old_diagonal, *sizes;
  bool checks_sums;

  bool drifts(std::int64_t row, Allowance allowance) const {
    if (diagonal[row] == W{} || old_diagonal[row] == W{}) return diagonal[row] != old_diagonal[row];
    const W scale = old_diagonal[row] / diagonal[row];
    double heaviest = 0, excess = 0;
    W sum{}, old_sum{};
    for (std::int64_t e = links.offsets[row], end = links.offsets[row + 1]; e < end; ++e) {
      const std::int32_t col = links.columns[e];
      const W before = old_values[e] * sizes[col], now = scale * values[e] * sizes[col];
      const double weight = modulus(before), lesser = std::min(modulus(now), weight);
      if (col != row) heaviest = std::max(heaviest, weight);
      excess = std::max(excess, modulus(now - before) - allowance.of_link * lesser);
      sum += now;
      old_sum += before;
    }
    if (excess > allowance.of_heaviest * heaviest) return true;
    if (!checks_sums) return false;
    const W own = conjugate(old_diagonal[row] * sizes[row]);
    const double unit = std::norm(own), leak = std::real(own * sum),
                 old_leak = std::real(own * old_sum);
    return leak < std::min(0.0, old_leak) - max_new_shortfall * unit ||
           old_leak > std::max(min_leak * unit, max_leak_decay * leak);
  }

  bool any_drifts(Allowance allowance) const {
    std::atomic<bool> found = false;
    for_each_row(links, [&](std::int64_t row) {
      if (drifts(row, allowance)) found.store(true, std::memory_order_relaxed);
    });
    return found;
  }

  bool many_drift(Allowance allowance) const {
    const std::int64_t samples = std::min(links.rows, max_sampled_rows);
    std::int64_t count = 0;
    for (std::int64_t i = 0; i < samples; ++i)
      count += drifts(sampled(i, links.rows), allowance) ? 1 : 0;
    return count * sampled_rows_per_outlier > samples;
  }
};

template <class W>
Tensor sizes_by_diagonal(const LevelMatrix& a, const W* diagonal) {
  Tensor sizes = a.allocate({a.rows()});
  std::transform(diagonal, diagonal + a.rows(), data_of<W>(sizes),
                 [](W pivot) { return pivot == W{} ? 0 : 1 / std::sqrt(modulus(pivot)); });
  return sizes;
}

}  // namespace

bool has_drifted(const LevelMatrix& a, const Tensor& diagonal, const Origin& origin, bool is_finest,
                 bool is_hermitian) {
  return a.visit([&]<class W>(const W* values) {
    const W* old_diagonal = data_of<W>(origin.diagonal);
    const bool is_scalar = origin.vectors.shape()[1] == 1;
    const Tensor sizes = is_scalar ? origin.vectors : sizes_by_diagonal(a, old_diagonal);
    const RowComparison<W> rows{.links = a.pattern->view(),
                                .values = values,
                                .diagonal = data_of<W>(diagonal),
                                .old_values = data_of<W>(origin.values),
                                .old_diagonal = old_diagonal,
                                .sizes = data_of<W>(sizes),
                                .checks_sums = is_finest && is_scalar};
    if (!is_finest) return rows.many_drift(loose_allowance);
    if (!is_scalar) return rows.any_drifts(loose_allowance);
    return rows.many_drift(weak_link_allowance) ||
           rows.any_drifts(is_hermitian ? usual_allowance : flow_allowance);
  });
}

}  // namespace spgrad::detail::multigrid
