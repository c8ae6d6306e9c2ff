#include "solvers/iterative/stopping_rule.hpp"

#include <algorithm>
#include <cmath>

#include "src/core/format.hpp"

namespace spgrad::detail {
namespace {

struct Limits {
  double residual, scaled, error;
};
constexpr Limits single_limits{1e-5, 1e-6, 1e-4};
constexpr Limits double_limits{1e-10, 1e-8, 1e-6};
// What rounding in the iterate may excuse. Beyond it, x has run away.
constexpr double largest_noise = 1e-6;
// What single precision settles for.
constexpr double single_fallback = 1e-3;
// Rows within this factor of each other count as alike.
constexpr double like_rows = 4;

}  // namespace

StoppingRule::StoppingRule(const Equations& equations, std::optional<double> tolerance)
    : equations_(equations), tolerance_(tolerance) {
  HostVector<double> sizes = equations.matrix.row_sizes(equations.adjoint);
  const auto [least, most] = std::ranges::minmax(sizes);
  if (most <= like_rows * least) return;
  for (double& size : sizes) size = std::isnormal(size) ? 1 / size : 0;
  weights_ = std::move(sizes);
  weighted_b_ = weighted_norm(equations.b, weights_);
}

StoppingRule::Progress StoppingRule::measure(ConstColumn x) const {
  Progress now{{equations_, x}};
  now.scaled = now.residual.relative;
  if (!weights_.empty()) {
    now.residual.drop_noise();
    const double weighted = weighted_norm(now.residual.elements, weights_);
    now.scaled = weighted == 0 ? 0 : weighted / weighted_b_;
  }
  now.remaining = norm(now.residual.elements);

  now.rounded = now.residual.relative;
  if (is_single() && now.rounded <= tolerance_.value_or(single_fallback)) {
    HostVector<double> rounded(x.begin(), x.end());
    equations_.matrix.round(rounded);
    now.rounded = Residual(equations_, rounded).relative;
  }
  return now;
}

void StoppingRule::note_slow_cycle(const Progress& before, const Progress& after, double step) {
  if (after.scaled < before.scaled) error_per_residual_ = step / (before.scaled - after.scaled);
}

std::array<StoppingRule::Test, 4> StoppingRule::tests(const Progress& now) const {
  Limits limits = is_single() ? single_limits : double_limits;
  const double noise = epsilon_of(DType::float64) * now.residual.cancellation;
  limits.residual = std::max(limits.residual, std::min(noise, largest_noise));
  if (tolerance_) limits = {*tolerance_, *tolerance_, HUGE_VAL};
  return {{{"the relative residual", now.residual.relative, limits.residual},
           {"the relative residual, with the rows scaled to one size,",
            weights_.empty() ? 0 : now.scaled, limits.scaled},
           {"the estimated relative error", error_per_residual_ * now.scaled, limits.error},
           {"the relative residual of the rounded solution", tolerance_ ? now.rounded : 0,
            limits.residual}}};
}

double StoppingRule::excess(const Progress& now) const {
  double worst = 0;
  for (const Test& test : tests(now)) {
    if (std::isnan(test.figure)) return HUGE_VAL;
    worst = std::max(worst, test.figure / test.limit);
  }
  return worst;
}

bool StoppingRule::is_blocked_by_rounding(const Progress& now) const {
  constexpr double negligible = 0.01;
  return tolerance_ && now.rounded > *tolerance_ &&
         std::max(now.residual.relative, now.scaled) < negligible * *tolerance_;
}

bool StoppingRule::settles_for(const Progress& now) const {
  if (tolerance_) return now.rounded <= *tolerance_;
  // No more than rounding the answer would leave anyway.
  const double rounding = epsilon_of(DType::float32) * now.residual.cancellation;
  const double limit = std::clamp(rounding, single_limits.residual, single_fallback);
  return is_single() && now.residual.relative <= limit && now.scaled <= single_fallback &&
         error_per_residual_ * now.scaled <= single_fallback;
}

std::string StoppingRule::shortfall(const Progress& now) const {
  const auto all = tests(now);
  const Test& failed = *std::find_if(all.begin(), all.end() - 1,
                                     [](const Test& test) { return !(test.figure <= test.limit); });
  return fmt::format("{} is {:.2e}, against a tolerance of {:.2e}", failed.what,
                     std::isnan(failed.figure) ? HUGE_VAL : failed.figure, failed.limit);
}

}  // namespace spgrad::detail
