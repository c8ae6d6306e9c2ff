#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "report.hpp"

namespace spgrad::bench {
namespace {

// Three significant digits.
std::string duration(double seconds) {
  double value = seconds * 1e6;
  const char* unit = "us";
  for (const char* larger : {"ms", "s "}) {
    if (value < 999.5) break;
    value /= 1000;
    unit = larger;
  }
  const int decimals = static_cast<int>(value < 99.95) + static_cast<int>(value < 9.995);
  return fmt::format("{:.{}f} {}", value, decimals, unit);
}

std::string ratio_cell(double ratio) { return fmt::format(" {:9.2f}x", ratio); }

// Only a batch gives the peers a choice of routes.
std::string best_route(const Result& result) {
  if (result.config.task.batch == 1 || result.peers.empty()) return {};
  const Timing& best = *std::ranges::min_element(result.peers, {}, &Timing::median);
  return fmt::format("  {} {}", best.library, best.route);
}

void print_scores(const std::vector<Score>& scores) {
  if (!scores.empty()) fmt::print("\nTargets\n");
  for (const Score& score : scores) {
    fmt::print("  {}: met in {} of {} cases; mean {:.2f}x, worst {:.2f}x {}\n", score.target.goal,
               score.met, score.cases, score.ratio, score.worst_ratio,
               describe(score.worst->matrix, score.worst->config.task));
  }
}

class TableReport final : public Report {
 public:
  explicit TableReport(Conditions conditions) : conditions_(std::move(conditions)) {}

  void add(const Result& result) override {
    const std::string matrix =
        fmt::format("{}: {} x {}, {} entries", result.matrix, result.rows, result.cols, result.nnz);
    if (matrix_.empty()) print_conditions();
    if (std::exchange(matrix_, matrix) != matrix) {
      fmt::print("\n{}\n", matrix);
      fmt::print("  {:<7} {:<7} {:<9} {:<6} {:>7} {:>8} {:>6} {:>8} {:>8}{}\n", "shape", "dtype",
                 "mode", "layout", "threads", "time", "spread", "GFLOP/s", "1st call",
                 ratio_headings());
    }
    const Case& config = result.config;
    fmt::print("  {:<7} {:<7} {:<9} {:<6} {:>7} {:>8} {:>5.0f}% {:>8.2f} {:>8}",
               shape_label(config.task), name(config.task.dtype), label(config.task.mode),
               label(config.layout), config.threads, duration(result.ours.median()),
               100 * result.ours.spread(), result.gflops(result.ours),
               duration(result.ours.first_call));
    for (const Timing& peer : result.peers) fmt::print("{}", ratio_cell(result.ratio_to(peer)));
    if (const auto best = result.ratio_to_best()) fmt::print("{}", ratio_cell(*best));
    fmt::print("{}{}\n", best_route(result), result.errors().empty() ? "" : "  WRONG");
    static_cast<void>(std::fflush(stdout));  // a pipe's reader sees each case as it ends
  }

  void finish(const std::vector<Summary>& summaries, const std::vector<Score>& scores) override {
    fmt::print("\nGeometric means on {}\n", conditions_.processor());
    fmt::print("  {:<8} {:<9} {:<6} {:>7} {:>5} {:>8}{}{}\n", "group", "mode", "layout", "threads",
               "cases", "GFLOP/s", ratio_headings(),
               conditions_.peers.empty() ? "" : "  worst case");
    for (const Summary& summary : summaries) {
      const Case& config = summary.config;
      fmt::print("  {:<8} {:<9} {:<6} {:>7} {:>5} {:>8.2f}", config.task.group,
                 label(config.task.mode), label(config.layout), config.threads, summary.cases,
                 summary.gflops);
      for (const PeerRatio& peer : summary.ratios) fmt::print("{}", ratio_cell(peer.ratio));
      if (const Result* worst = summary.worst) {
        fmt::print("{}  {:.2f}x {}", ratio_cell(summary.ratio_to_best.value()),
                   worst->ratio_to_best().value(), describe(worst->matrix, worst->config.task));
      }
      fmt::print("\n");
    }
    print_scores(scores);
  }

 private:
  void print_conditions() const {
    fmt::print("spgrad {}", SPGRAD_VERSION);
    for (const Version& peer : conditions_.versions)
      fmt::print(", {} {}", peer.library, peer.number);
    fmt::print(" on {}\nMedians of {} rounds of {} ms. Above 1x, spgrad is faster.\n",
               conditions_.processor(), conditions_.effort.rounds, conditions_.effort.round_ms);
  }

  std::string ratio_headings() const {
    std::string headings;
    const auto add_heading = [&](std::string_view rival) {
      headings += fmt::format(" {:>10}", fmt::format("vs {}", rival));
    };
    for (const std::string_view peer : conditions_.peers) add_heading(peer);
    if (!conditions_.peers.empty()) add_heading("best");
    return headings;
  }

  Conditions conditions_;
  std::string matrix_;  // the heading of the rows being printed
};

}  // namespace

std::unique_ptr<Report> table_report(const Conditions& conditions) {
  return std::make_unique<TableReport>(conditions);
}

}  // namespace spgrad::bench
