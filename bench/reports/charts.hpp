// Each chart is an SVG element. All but the stand-alone one need `chart_style` in their page.
#pragma once

#include <string>

#include "run.hpp"

namespace spgrad::bench::reports {

// A row for each matrix and a panel for each group.
std::string speedup_chart(const Run& run);
// The same as a file.
std::string stand_alone_chart(const Run& run);

// The cases on the roof's thread count. Empty if none has its work recorded.
std::string roofline_chart(const Run& run, const Roof& roof);

std::string pattern_chart(const Pattern& pattern);

}  // namespace spgrad::bench::reports
