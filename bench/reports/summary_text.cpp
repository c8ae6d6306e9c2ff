#include <fmt/format.h>

#include "documents.hpp"
#include "statistics.hpp"
#include "support/text.hpp"

namespace spgrad::bench::reports {

std::string summary_text(const Run& run) {
  const Records cases = all_cases(run);
  std::string text = fmt::format("{} on {}\n\nGeometric means\n", run.versions, run.processor());
  text += fmt::format("  {:<24} {:>7} {:>5} {:>8}{}\n", "group", "threads", "cases", "GFLOP/s",
                      worst_case(cases) != nullptr ? "  vs best  worst case" : "");
  for (const Records& set : summary_sets(cases)) {
    text += fmt::format("  {:<24} {:>7} {:>5} {:>8.2f}", set[0]->series(), set[0]->threads,
                        set.size(), geometric_mean(set, &Record::gflops).value());
    if (const Record* worst = worst_case(set)) {
      text += fmt::format(" {:7.2f}x  {:.2f}x {}", geometric_mean(set, &Record::speedup).value(),
                          worst->speedup().value(), worst->title());
    }
    text += '\n';
  }
  if (const std::size_t wrong = where(cases, &Record::correct, false).size(); wrong > 0) {
    text += fmt::format("\n{} had a wrong result.\n", counted(wrong, "case"));
  }
  return text;
}

}  // namespace spgrad::bench::reports
