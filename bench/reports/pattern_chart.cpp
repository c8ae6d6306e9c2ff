#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "charts.hpp"
#include "support/text.hpp"

namespace spgrad::bench::reports {
namespace {

constexpr double longer_side = 192;  // three pixels a block
constexpr double least_side = 16;
constexpr int shades = 8;
constexpr double decades = 2.5;  // from the darkest shade to the lightest

// 0 for an empty block. The scale is logarithmic, or a full diagonal would hide all the rest.
int shade_of(double density, double densest) {
  if (density == 0) return 0;
  const double place = 1 + std::log10(density / densest) / decades;
  return static_cast<int>(std::clamp<double>(std::ceil(place * shades), 1, shades));
}

}  // namespace

std::string pattern_chart(const Pattern& pattern) {
  double densest = 0;
  for (const auto& row : pattern.density) densest = std::max(densest, std::ranges::max(row));

  // A path for each shade, in which a run of like blocks is one stroke.
  std::array<std::string, shades + 1> strokes;
  for (std::size_t i = 0; i < pattern.density.size(); ++i) {
    const std::vector<double>& row = pattern.density[i];
    for (std::size_t start = 0, end = 0; start < row.size(); start = end) {
      const int shade = shade_of(row[start], densest);
      while (end < row.size() && shade_of(row[end], densest) == shade) ++end;
      strokes[shade] += fmt::format("M{} {}h{}", start, i, end - start);
    }
  }

  const double scale = longer_side / std::max(pattern.rows, pattern.cols);
  std::string svg = fmt::format(
      "<svg class='pattern' width='{:.0f}' height='{:.0f}' viewBox='0 -.5 {} {}' "
      "preserveAspectRatio='none' shape-rendering='crispEdges' role='img' "
      "aria-label='The pattern of {}'>\n",
      std::max(least_side, scale * pattern.cols), std::max(least_side, scale * pattern.rows),
      pattern.density[0].size(), pattern.density.size(), markup(pattern.name));
  for (int shade = 1; shade <= shades; ++shade) {
    if (strokes[shade].empty()) continue;
    svg += fmt::format("<path class='c0' opacity='{:.2f}' d='{}'/>\n", (shade + 1.0) / (shades + 1),
                       strokes[shade]);
  }
  return svg + "</svg>\n";
}

}  // namespace spgrad::bench::reports
