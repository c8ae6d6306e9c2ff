#include <fmt/format.h>

#include <algorithm>

#include "charts.hpp"
#include "statistics.hpp"
#include "support/text.hpp"
#include "svg.hpp"

namespace spgrad::bench::reports {
namespace {

constexpr double chart_width = 880;  // that of a rendered Markdown page
constexpr double margin = 14;
constexpr double row_height = 20;  // as in the style of .band
constexpr double panel_gap = 16;
constexpr std::size_t most_panels_across = 6;
constexpr std::string_view mean_label = "Geometric mean";

double speedup(const Record* record) { return record->speedup().value(); }

std::string tick_label(double ratio) {
  if (ratio == 0.5) return "½×";
  if (ratio == 0.25) return "¼×";
  return ratio < 1 ? fmt::format("1/{:g}", 1 / ratio) : fmt::format("{:g}×", ratio);
}

// An arrowhead ends a range that goes on beyond the scale.
std::string range_steps(const LogAxis& axis, double least, double most, double y) {
  return fmt::format("M{:.0f} {:.0f}{}H{:.0f}{}", axis(std::max(least, axis.low)), y,
                     least < axis.low ? "m4-3l-4 3 4 3m-4-3" : "", axis(std::min(most, axis.high)),
                     most > axis.high ? "m-4-3l4 3-4 3" : "");
}

// The names of a model's layers are long, and differ in the middle. Alone, they have the room.
std::size_t longest_name(const Records& cases) {
  return distinct(cases, &Record::group) == std::vector<std::string>{"layer"} ? 64 : 24;
}

// The series of each tier. A group's, such as "single" and "single frozen", stay side by side.
std::vector<std::vector<std::string>> tiers_of(const Records& cases, std::size_t across) {
  std::vector<std::vector<std::string>> tiers(1);
  for (const std::string& group : distinct(cases, &Record::group)) {
    const auto series = distinct(where(cases, &Record::group, group), &Record::series);
    if (series.size() <= across && tiers.back().size() + series.size() > across) {
      tiers.emplace_back();
    }
    for (const std::string& name : series) {
      if (tiers.back().size() == across) tiers.emplace_back();
      tiers.back().push_back(name);
    }
  }
  return tiers;
}

class SpeedupChart {
 public:
  SpeedupChart(const Run& run, Records cases)
      : cases_(std::move(cases)),
        threads_(distinct(cases_, &Record::threads)),
        longest_name_(longest_name(cases_)) {
    std::ranges::sort(threads_);
    std::size_t characters = mean_label.size() + 1;  // as it is bold
    for (const Record* record : cases_) {
      characters = std::max(characters, count_characters(shortened(record->matrix, longest_name_)));
    }
    left_ = margin + character_width * characters;

    choose_scale();
    draw_heading(run);
    const std::size_t panels = distinct(cases_, &Record::series).size();
    const std::size_t tiers = (panels + most_panels_across - 1) / most_panels_across;
    const std::size_t across = (panels + tiers - 1) / tiers;
    panel_width_ = (chart_width - margin - left_) / across - panel_gap;
    for (const std::vector<std::string>& tier : tiers_of(cases_, across)) draw_tier(tier);
  }

  std::string element(std::string_view style) const {
    return svg_.element(chart_width, y_ + margin, "Speed-up over the best peer by matrix and group",
                        style);
  }

 private:
  // Every dot is on the scale, but one far-off case may not squeeze all the rest.
  void choose_scale() {
    const auto include = [this](double ratio) {
      low_ = std::min(low_, ratio / 1.1);
      high_ = std::max(high_, ratio * 1.1);
    };
    for (const Record* record : cases_) include(std::clamp(speedup(record), 0.5, 8.0));
    for (const Records& set : summary_sets(cases_)) {
      for (const std::string& matrix : distinct(set, &Record::matrix_with_size)) {
        const Records cell = where(set, &Record::matrix_with_size, matrix);
        include(geometric_mean(cell, &Record::speedup).value());
      }
    }
  }

  void draw_heading(const Run& run) {
    svg_.text(margin, 24, "bold", "Speed-up over the best peer, on " + run.processor());
    svg_.text(margin, 42, "faint",
              "Dots are geometric means, and lines span the cases. Right of 1×, spgrad is faster.");
    y_ = 60;
    svg_.text(margin, y_, "faint", run.versions);
    for (const std::string& warning : warnings(cases_)) {
      y_ += 18;
      svg_.text(margin, y_, "bold", warning);
    }
    std::vector<std::string> names;
    names.reserve(threads_.size());
    for (const std::int64_t threads : threads_) names.push_back(counted(threads, "thread"));
    if (!run.gpu) y_ = svg_.legend(margin, y_ + 20, chart_width - 2 * margin, names);
  }

  // Panels side by side, which share their rows.
  void draw_tier(const std::vector<std::string>& series) {
    Records cases = cases_;
    std::erase_if(cases, [&](const Record* r) { return !std::ranges::count(series, r->series()); });
    const std::vector<std::string> matrices = distinct(cases, &Record::matrix_with_size);
    const double top = y_ + 36;
    const double bottom = top + row_height * (matrices.size() + 1);
    const auto middle = [top](std::size_t row) { return top + row_height * (row + 0.5); };

    std::vector<Records> rows;
    for (const std::string& matrix : matrices) {
      const double y = middle(rows.size());
      if (rows.size() % 2 == 0) svg_.line(margin, y, chart_width - margin, y, "band");
      rows.push_back(where(cases, &Record::matrix_with_size, matrix));
      svg_.text(left_, y + 4, "end", shortened(rows.back()[0]->matrix, longest_name_));
    }
    svg_.line(margin, bottom - row_height, chart_width - margin, bottom - row_height, "grid");
    svg_.text(left_, middle(rows.size()) + 4, "end bold", mean_label);
    rows.push_back(cases);

    for (std::size_t panel = 0; panel < series.size(); ++panel) {
      const double start = left_ + panel_gap + (panel_width_ + panel_gap) * panel;
      const LogAxis axis{low_, high_, start, start + panel_width_};
      draw_frame(series[panel], axis, top, bottom);
      std::vector<Records> cells;
      cells.reserve(rows.size());
      for (const Records& row : rows) cells.push_back(where(row, &Record::series, series[panel]));
      draw_marks(cells, axis, middle(0));
      draw_means(cells.back(), axis, bottom + 32);
    }
    y_ = bottom + 32 + 15.0 * (threads_.size() - 1);
  }

  void draw_frame(std::string_view title, const LogAxis& axis, double top, double bottom) {
    const auto room = static_cast<std::size_t>((panel_width_ + panel_gap) / character_width);
    svg_.text((axis.start + axis.end) / 2, top - 8, "middle bold", shortened(title, room));
    svg_.line(axis.start - panel_gap / 2, top, axis.start - panel_gap / 2, bottom, "gutter");
    for (const double tick : axis.ticks(2, 22)) {
      const double x = axis(tick);
      svg_.line(x, top, x, bottom, tick == 1 ? "limit" : "grid");
      const std::string label = tick_label(tick);
      const double space = 2 * std::min(x - axis.start, axis.end - x) + panel_gap;
      if (character_width * count_characters(label) > space)
        continue;  // it would meet the next panel's
      svg_.text(x, bottom + 14, "middle faint", label);
    }
  }

  // One path holds all of a series' marks, which keeps the file small.
  void draw_marks(const std::vector<Records>& cells, const LogAxis& axis, double first_y) {
    const double pitch = std::min(7.0, (row_height - 4) / threads_.size());
    for (std::size_t i = 0; i < threads_.size(); ++i) {
      std::string ranges;
      std::string dots;
      for (std::size_t row = 0; row < cells.size(); ++row) {
        const Records cases = where(cells[row], &Record::threads, threads_[i]);
        if (cases.empty()) continue;
        const double y = first_y + row_height * row + pitch * (i - (threads_.size() - 1) / 2.0);
        const auto [least, most] = std::ranges::minmax(cases, {}, speedup);
        ranges += range_steps(axis, speedup(least), speedup(most), y);
        dots += dot(axis(geometric_mean(cases, &Record::speedup).value()), y);
      }
      svg_.path("range " + series_classes(i), ranges);
      svg_.path("dots " + series_classes(i), dots);
    }
  }

  void draw_means(const Records& cases, const LogAxis& axis, double first_y) {
    const double x = (axis.start + axis.end) / 2 - 22;
    for (std::size_t i = 0; i < threads_.size(); ++i) {
      const Records members = where(cases, &Record::threads, threads_[i]);
      if (const auto mean = geometric_mean(members, &Record::speedup)) {
        const double y = first_y + 15.0 * i;
        svg_.path("dots " + series_classes(i), dot(x, y - 4));
        svg_.text(x + 9, y, "bold", fmt::format("{:.2f}×", *mean));
      }
    }
  }

  Records cases_;
  std::vector<std::int64_t> threads_;
  std::size_t longest_name_;
  double low_ = 0.8;  // all the panels have one scale, which always shows 1× and 2×
  double high_ = 2.2;
  double left_ = 0;  // where the names end
  double panel_width_ = 0;
  double y_ = 0;  // the foot of what has been drawn
  Svg svg_;
};

std::string draw(const Run& run, std::string_view style) {
  Records cases = all_cases(run);
  std::erase_if(cases, [](const Record* record) { return record->peers.empty(); });
  if (!cases.empty()) return SpeedupChart(run, std::move(cases)).element(style);

  constexpr std::string_view excuse = "This run has no peers, so there is no speed-up to show.";
  Svg svg;
  svg.text(margin, 24, "faint", excuse);
  return svg.element(chart_width, 40, excuse, style);
}

}  // namespace

std::string speedup_chart(const Run& run) { return draw(run, {}); }

std::string stand_alone_chart(const Run& run) { return draw(run, chart_style()); }

}  // namespace spgrad::bench::reports
