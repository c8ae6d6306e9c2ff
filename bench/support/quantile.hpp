#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

namespace spgrad::bench {

// Interpolates between the two nearest samples. There must be at least one.
inline double quantile(std::vector<double> samples, double fraction) {
  std::ranges::sort(samples);
  const double place = fraction * static_cast<double>(samples.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  const std::size_t above = std::min(below + 1, samples.size() - 1);
  return std::lerp(samples[below], samples[above], place - std::floor(place));
}

inline double median(const std::vector<double>& samples) { return quantile(samples, 0.5); }

// The fraction by which two times must differ to be told apart. It is at least 2%, as a few rounds
// can agree by chance, and a single round has no spread at all.
inline double margin_of_noise(double spread, double other_spread) {
  return std::max(spread + other_spread, 0.02);
}

}  // namespace spgrad::bench
