// What the charts are drawn with. Lengths are in CSS pixels.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace spgrad::bench::reports {

// The colours, light and dark, and the classes that the charts use.
std::string_view chart_style();

// A generous width for a character of a label, as the viewer chooses the font.
constexpr double character_width = 7;

class Svg {
 public:
  void text(double x, double y, std::string_view classes, std::string_view words);
  void text_along(double x, double y, double degrees, std::string_view classes,
                  std::string_view words);
  void line(double x1, double y1, double x2, double y2, std::string_view classes);
  void path(std::string_view classes, std::string_view steps, std::string_view tooltip = {});
  // A key to the dots, from (x, y) on, in as many lines as `width` needs. Gives its last line's y.
  double legend(double x, double y, double width, const std::vector<std::string>& names);

  std::string element(double width, double height, std::string_view description,
                      std::string_view style = {}) const;

 private:
  std::string body_;
};

// A path's steps for one dot: a stroke of no length, which is the shortest way to write one.
std::string dot(double x, double y);
// The classes that give the nth series its colour and the shape of its dots.
std::string series_classes(std::size_t n);

// Maps [low, high] to [start, end] logarithmically.
struct LogAxis {
  double low;
  double high;
  double start;
  double end;

  double operator()(double value) const;
  // Powers of `base`, at least `gap` apart, counted from 1.
  std::vector<double> ticks(double base, double gap) const;
};

}  // namespace spgrad::bench::reports
