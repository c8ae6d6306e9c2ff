#include "svg.hpp"

#include <fmt/format.h>

#include <cmath>

#include "support/text.hpp"

namespace spgrad::bench::reports {

// A chart paints its own ground, as a page's theme need not be the system's.
std::string_view chart_style() {
  return R"(
:root{--ground:#fff;--ink:#1f2328;--faint:#59636e;--rule:#d8dee4;--band:#f3f5f7;--bad:#c4252f;
--c0:#0969da;--c1:#d16a00;--c2:#1a8a4a;--c3:#a347ba;--c4:#cf222e;--c5:#7d6b55}
@media (prefers-color-scheme:dark){
:root{--ground:#0d1117;--ink:#e6edf3;--faint:#9aa4af;--rule:#30363d;--band:#181e26;--bad:#ff7b72;
--c0:#58a6ff;--c1:#ffa348;--c2:#56d17f;--c3:#d49bf0;--c4:#ff6b81;--c5:#c4b39c}}
svg{font:12px system-ui,sans-serif}
.ground{fill:var(--ground)}
text{fill:var(--ink)}
text.faint{fill:var(--faint)}
.bold{font-weight:600}
.middle{text-anchor:middle}
.end{text-anchor:end}
path{fill:none}
.band{stroke:var(--band);stroke-width:20}
.gutter{stroke:var(--ground);stroke-width:10}
.grid{stroke:var(--rule)}
.limit{stroke:var(--faint);stroke-width:1.25}
.dashed{stroke-dasharray:4 3}
.range{stroke-width:2;opacity:.5}
.dots{stroke-width:7;stroke-linecap:round}
.dots.square{stroke-width:6;stroke-linecap:square}
.cloud{opacity:.65}
.c0{stroke:var(--c0)}.c1{stroke:var(--c1)}.c2{stroke:var(--c2)}
.c3{stroke:var(--c3)}.c4{stroke:var(--c4)}.c5{stroke:var(--c5)}
)";
}

void Svg::text(double x, double y, std::string_view classes, std::string_view words) {
  body_ += fmt::format("<text x='{:.0f}' y='{:.0f}' class='{}'>{}</text>\n", x, y, classes,
                       markup(words));
}

void Svg::text_along(double x, double y, double degrees, std::string_view classes,
                     std::string_view words) {
  body_ += fmt::format("<g transform='rotate({:.1f} {:.0f} {:.0f})'>", degrees, x, y);
  text(x, y, classes, words);
  body_ += "</g>\n";
}

void Svg::line(double x1, double y1, double x2, double y2, std::string_view classes) {
  path(classes, fmt::format("M{:.1f} {:.1f}L{:.1f} {:.1f}", x1, y1, x2, y2));
}

void Svg::path(std::string_view classes, std::string_view steps, std::string_view tooltip) {
  if (steps.empty()) return;
  body_ += fmt::format("<path class='{}' d='{}'", classes, steps);
  body_ += tooltip.empty() ? "/>\n" : fmt::format("><title>{}</title></path>\n", markup(tooltip));
}

double Svg::legend(double x, double y, double width, const std::vector<std::string>& names) {
  double used = 0;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const double length = 28 + character_width * count_characters(names[i]);
    if (used > 0 && used + length > width) {
      used = 0;
      y += 18;
    }
    path("dots " + series_classes(i), dot(x + used + 4, y - 4));
    text(x + used + 13, y, "", names[i]);
    used += length;
  }
  return y;
}

std::string Svg::element(double width, double height, std::string_view description,
                         std::string_view style) const {
  return fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0:.0f}' height='{1:.0f}' "
      "viewBox='0 0 {0:.0f} {1:.0f}' role='img' aria-label='{2}'>\n{3}"
      "<rect class='ground' width='100%' height='100%' rx='6'/>\n{4}</svg>\n",
      width, height, markup(description),
      style.empty() ? "" : fmt::format("<style>{}</style>\n", style), body_);
}

std::string dot(double x, double y) { return fmt::format("M{:.1f} {:.0f}h0", x, y); }

std::string series_classes(std::size_t n) {
  constexpr std::size_t colours = 6;
  // Neighbours differ in shape too, and a colour's second use differs from its first.
  return fmt::format("c{}{}", n % colours, (n + n / colours) % 2 == 1 ? " square" : "");
}

double LogAxis::operator()(double value) const {
  return std::lerp(start, end, std::log(value / low) / std::log(high / low));
}

std::vector<double> LogAxis::ticks(double base, double gap) const {
  const double step = std::abs((*this)(base) - (*this)(1));
  const double factor = std::pow(base, std::ceil(gap / step));
  const auto first = static_cast<int>(std::ceil(std::log(low) / std::log(factor)));
  std::vector<double> values;
  for (int i = first; std::pow(factor, i) <= high; ++i) values.push_back(std::pow(factor, i));
  return values;
}

}  // namespace spgrad::bench::reports
