#include "table.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <stdexcept>

#include "support/program.hpp"
#include "system.hpp"

namespace spgrad::bench {

void print_rows(const std::vector<Source>& sources,
                const std::function<std::string(const Source&)>& row) {
  bool any = false;
  for (const Source& source : sources) {
    naming_errors(source.name, [&] {
      try {
        fmt::print("{:<24}{}\n", source.name, row(source));
        any = true;
      } catch (const Unsuitable& reason) {
        fmt::print("{:<24}skipped: {}\n", source.name, reason.what());
      }
    });
    std::fflush(stdout);
  }
  if (!any) throw std::runtime_error("no matrix was suitable; see --help");
  fmt::print("\n");
}

void print_pairs(const std::vector<Source>& sources, const Options& options, Better better,
                 const std::function<std::string(const Source&, const TimePair&)>& row) {
  const std::vector<int> threads = options.thread_counts();
  fmt::print("{:<24}{:>9}", "matrix", "unknowns");
  for (const int count : threads) fmt::print("{:>19}", fmt::format("{} thr", count));
  fmt::print("\n");

  std::vector<std::vector<Ratio>> ratios(threads.size());
  print_rows(sources, [&](const Source& source) {
    return row(source, [&](std::int64_t unknowns, const Timed& baseline, const Timed& tested) {
      std::vector<Runner> runners;
      for (const int count : threads)
        runners.insert(runners.end(), {{count, baseline}, {count, tested}});
      const std::vector<double> seconds = median_seconds(runners, options.direct_rounds());
      std::string text = fmt::format("{:>9}", unknowns);
      for (std::size_t i = 0; i < threads.size(); ++i) {
        const double cost = seconds[2 * i + 1] / seconds[2 * i];
        ratios[i].push_back({source.name, better == Better::lower ? cost : 1 / cost});
        text +=
            fmt::format("{:>11.2f} ({:5.2f})", 1e3 * seconds[2 * i + 1], ratios[i].back().value);
      }
      return text;
    });
  });
  for (std::size_t i = 0; i < threads.size(); ++i) {
    print_summary(fmt::format("{} thr", threads[i]), ratios[i], better);
  }
}

}  // namespace spgrad::bench
