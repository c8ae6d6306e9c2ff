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

StoppingRule::Setting::Setting(const SystemOperator& matrix, const NullSpace* removed,
                               bool is_adjoint, std::optional<double> limit)
    : a(matrix), null_space(removed), adjoint(is_adjoint), tolerance(limit) {
  const HostVector<double>& sizes = a.row_sizes(adjoint);
  const auto [least, most] = std::ranges::minmax(sizes);
  if (most <= like_rows * least) return;
  weights = sizes;
  for (double& size : weights) size = std::isnormal(size) ? 1 / size : 0;
}

StoppingRule::StoppingRule(const Setting& setting, ConstColumn b)
    : setting_(setting), given_b_(b), b_norm_(norm(b)) {
  if (setting.null_space != nullptr) {
    projected_b_.assign(b.begin(), b.end());
    // The second pass removes the rounding errors of the first, which may be most of what is left.
    for (int pass = 0; pass < 2; ++pass) setting.null_space->remove_from(projected_b_);
    const double left = norm(projected_b_);
    b_norm_ = left <= 4 * epsilon_of(DType::float64) * b_norm_ ? 0 : left;
  }
  if (!setting.weights.empty()) weighted_b_ = weighted_norm(this->b(), setting.weights);
}

Residual StoppingRule::residual_of(ConstColumn x) const {
  if (std::ranges::all_of(x, [](double part) { return part == 0; }))
    return Residual::of_zero(b(), setting_.a.size);
  Residual residual = setting_.a.residual(x, b(), setting_.adjoint);
  if (setting_.null_space != nullptr) {
    setting_.null_space->remove_from(residual);
    residual.relative = norm(residual.elements) / b_norm_;
  }
  return residual;
}

StoppingRule::Progress StoppingRule::measure(ConstColumn x) const {
  Progress now{residual_of(x)};
  now.scaled = now.residual.relative;
  if (!setting_.weights.empty()) {
    std::optional<Residual> copy;
    Residual& signal = works_on_noise_ ? copy.emplace(now.residual) : now.residual;
    signal.drop_noise();
    const double weighted = weighted_norm(signal.elements, setting_.weights);
    now.scaled = weighted == 0 ? 0 : weighted / weighted_b_;
    if (setting_.null_space != nullptr) setting_.null_space->remove_from(now.residual.elements);
  }
  now.remaining = norm(now.residual.elements);

  now.rounded = now.residual.relative;
  if (is_single() && now.rounded <= setting_.tolerance.value_or(single_fallback)) {
    HostVector<double> rounded(x.begin(), x.end());
    round_to(DType::float32, rounded);
    now.rounded = residual_of(rounded).relative;
  }
  return now;
}

bool StoppingRule::turn_to_noise(const Progress& now) {
  if (works_on_noise_ || setting_.weights.empty()) return false;
  const auto [residual, scaled, error, rounded] = tests(now);
  const double noise = noise_roundings * epsilon_of(DType::float64) * now.residual.cancellation;
  works_on_noise_ =
      residual.figure > residual.limit && residual.figure <= noise && scaled.figure <= scaled.limit;
  return works_on_noise_;
}

void StoppingRule::note_slow_cycle(const Progress& before, const Progress& after, double step) {
  if (after.scaled < before.scaled) error_per_residual_ = step / (before.scaled - after.scaled);
}

std::array<StoppingRule::Test, 4> StoppingRule::tests(const Progress& now) const {
  Limits limits = is_single() ? single_limits : double_limits;
  const double noise = epsilon_of(DType::float64) * now.residual.cancellation;
  limits.residual =
      std::max(limits.residual, setting_.is_regular ? noise : std::min(noise, largest_noise));
  if (setting_.tolerance) limits = {*setting_.tolerance, *setting_.tolerance, HUGE_VAL};
  return {{{"the relative residual", now.residual.relative, limits.residual},
           {"the relative residual, with the rows scaled to one size,",
            setting_.weights.empty() ? 0 : now.scaled, limits.scaled},
           {"the estimated relative error", error_per_residual_ * now.scaled, limits.error},
           {"the relative residual of the rounded solution", setting_.tolerance ? now.rounded : 0,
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
  return setting_.tolerance && now.rounded > *setting_.tolerance &&
         std::max(now.residual.relative, now.scaled) < negligible * *setting_.tolerance;
}

bool StoppingRule::settles_for(const Progress& now) const {
  if (setting_.tolerance) return now.rounded <= *setting_.tolerance;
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
