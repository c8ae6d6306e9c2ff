#include <fmt/format.h>

#include "documents.hpp"
#include "statistics.hpp"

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
    if (const std::size_t noisy = count_noisy(set); noisy > 0) {
      text += fmt::format("  ({} noisy)", noisy);
    }
    text += '\n';
  }
  for (const std::string& warning : warnings(cases)) text += fmt::format("\n{}\n", warning);
  return text;
}

}  // namespace spgrad::bench::reports
