#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "charts.hpp"
#include "statistics.hpp"
#include "support/text.hpp"
#include "svg.hpp"

namespace spgrad::bench::reports {
namespace {

constexpr double roofline_width = 520;
constexpr double plot_left = 48;
constexpr double plot_right = roofline_width - 14;
constexpr double plot_top = 34;
constexpr double plot_bottom = 340;
constexpr double giga = 1e9;

double intensity(const Record* record) { return record->flops.value() / record->bytes.value(); }

struct Plane {
  LogAxis x;  // FLOP per byte
  LogAxis y;  // GFLOP/s
};

// Shows every case, some of each slope, and the corner of each.
Plane plane_for(const Records& cases, const Roof& roof) {
  const double peak = roof.float32_flops / giga;
  Plane plane{{intensity(cases[0]), intensity(cases[0]), plot_left, plot_right},
              {peak, peak, plot_bottom, plot_top}};
  const auto include = [](LogAxis& axis, double value, double room) {
    axis.low = std::min(axis.low, value / room);
    axis.high = std::max(axis.high, value * room);
  };
  for (const Record* record : cases) {
    include(plane.x, intensity(record), 1.4);
    include(plane.y, record->gflops, 1.4);
  }
  for (const Bandwidth& bandwidth : roof.bandwidths) {
    include(plane.x, roof.float32_flops / bandwidth.bytes_per_second, 4);
  }
  plane.x.low /= std::pow(plane.x.high / plane.x.low, 0.2);  // keeps the dots off the labels
  for (const Bandwidth& bandwidth : roof.bandwidths) {
    include(plane.y, plane.x.low * bandwidth.bytes_per_second / giga, 1);
  }
  include(plane.y, peak, 1.6);
  include(plane.y, roof.float64_flops / giga, 1.6);
  return plane;
}

void draw_axes(Svg& svg, const Plane& plane) {
  const auto ticks = [](const LogAxis& axis) {
    return axis.ticks(axis.high / axis.low > 100 ? 10 : 2, 36);
  };
  for (const double tick : ticks(plane.x)) {
    svg.line(plane.x(tick), plot_top, plane.x(tick), plot_bottom, "grid");
    svg.text(plane.x(tick), plot_bottom + 15, "middle faint", fmt::format("{:g}", tick));
  }
  for (const double tick : ticks(plane.y)) {
    svg.line(plot_left, plane.y(tick), plot_right, plane.y(tick), "grid");
    svg.text(plot_left - 6, plane.y(tick) + 4, "end faint", fmt::format("{:g}", tick));
  }
  svg.path("grid", fmt::format("M{} {}H{}V{}H{}z", plot_left, plot_top, plot_right, plot_bottom,
                               plot_left));
  svg.text(0, plot_top - 10, "faint", "GFLOP/s");
  svg.text((plot_left + plot_right) / 2, plot_bottom + 32, "middle faint",
           "FLOP per compulsory byte");
}

void draw_roof(Svg& svg, const Plane& plane, const Roof& roof) {
  const auto& [x, y] = plane;
  const double fastest =
      std::ranges::max(roof.bandwidths, {}, &Bandwidth::bytes_per_second).bytes_per_second;
  const auto flat = [&](std::string_view dtype, double flops, std::string_view classes) {
    const double level = plane.y(flops / giga);
    svg.line(std::max(plot_left, plane.x(flops / fastest)), level, plot_right, level, classes);
    svg.text(plot_right - 4, level - 4, "end faint",
             fmt::format("{} peak: {:.0f}", dtype, flops / giga));
  };
  flat("float32", roof.float32_flops, "limit");
  flat("float64", roof.float64_flops, "limit dashed");

  for (const auto& [level, rate] : roof.bandwidths) {
    const double x2 = x(roof.float32_flops / rate);
    const double y1 = y(x.low * rate / giga);
    const double y2 = y(roof.float32_flops / giga);
    svg.line(plot_left, y1, x2, y2, "limit");
    svg.text_along(plot_left + 6, y1 + 6 * (y2 - y1) / (x2 - plot_left) - 4,
                   std::atan2(y2 - y1, x2 - plot_left) * 180 / std::numbers::pi, "faint",
                   fmt::format("{} {:.{}f} GB/s", level, rate / giga, rate < 10 * giga ? 1 : 0));
  }
}

}  // namespace

std::string roofline_chart(const Run& run, const Roof& roof) {
  Records cases = where(all_cases(run), &Record::threads, roof.threads);
  std::erase_if(cases, [](const Record* record) { return !record->flops || !record->bytes; });
  if (cases.empty()) return {};

  const Plane plane = plane_for(cases, roof);
  const std::string threads = counted(roof.threads, "thread");
  Svg svg;
  svg.text((plot_left + plot_right) / 2, plot_top - 10, "middle bold", threads);
  draw_axes(svg, plane);
  draw_roof(svg, plane, roof);
  const std::vector<std::string> groups = distinct(all_cases(run), &Record::group);
  for (const Record* record : cases) {
    const std::size_t group = std::ranges::find(groups, record->group) - groups.begin();
    svg.path(
        "dots cloud " + series_classes(group),
        dot(plane.x(intensity(record)), plane.y(record->gflops)),
        fmt::format("{}, {}: {:.1f} GFLOP/s", record->title(), record->series(), record->gflops));
  }
  const double foot = svg.legend(plot_left, plot_bottom + 54, plot_right - plot_left, groups);
  return svg.element(roofline_width, foot + 10, "Roofline on " + threads);
}

}  // namespace spgrad::bench::reports
