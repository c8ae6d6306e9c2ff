#include "table_report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "support/text.hpp"
#include "verdict_table.hpp"

namespace spgrad::bench {
namespace {

constexpr int ratio_cell_width = 10;
constexpr int peer_cell_width = 17;

std::string ratio_cell(const std::optional<double>& ratio) {
  return ratio ? fmt::format(" {:9.2f}x", *ratio) : fmt::format(" {:>10}", "-");
}

std::string share_cell(const std::optional<double>& share) {
  return fmt::format(" {:>7}", share ? fmt::format("{:.0f}%", 100 * *share) : "-");
}

// Such as "fma" or "L2 loads".
std::string bound_label(const Ceiling& ceiling) {
  return fmt::format("{}{}{}", ceiling.level, ceiling.level.empty() ? "" : " ",
                     label(ceiling.bound));
}

// The peer's time, and its ratio to ours.
std::string peer_cell(const Result& result, const Timing* peer) {
  if (peer == nullptr) return fmt::format(" {:>{}}", "-", peer_cell_width);
  return fmt::format(" {:>9} {:6.2f}x", duration(peer->median()), result.ratio_to(*peer));
}

std::string remarks(const Result& result) {
  std::vector<std::string> words{result.strategy.empty() ? "-" : result.strategy};
  if (const auto ratio = result.over_float32()) {
    words.push_back(fmt::format("{:.2f} of float32's time", *ratio));
  }
  const Task& task = result.config.task;
  const bool peers_have_routes = task.batch > 1 || task.layer() || task.once();
  if (const Timing* best = result.best_peer(); best != nullptr && peers_have_routes) {
    words.push_back(fmt::format("{} {}", best->library, best->route));
  }
  if (result.noisy) words.emplace_back("NOISY");
  if (!result.errors().empty()) words.emplace_back("WRONG");
  return fmt::format("  {}", fmt::join(words, "; "));
}

void print_rates(const Rates& rates) {
  fmt::print("Peak on {}: {:.0f} GFLOP/s in float32; GB/s from", counted(rates.threads, "thread"),
             1e-9 * rates.float32_flops);
  for (const Level& level : rates.levels) {
    fmt::print(" {} {:.0f}{}", level.name, 1e-9 * level.bytes_per_second,
               level.capacity ? "," : "\n");
  }
}

// The columns that name a summary.
class Keys {
 public:
  explicit Keys(const std::vector<Summary>& summaries) {
    for (const Summary& summary : summaries)
      width_ = std::max(width_, group_label(summary.config.task).size());
  }

  std::string headings() const { return cells("group", "mode", "layout", "threads", "cases"); }
  std::string of(const Case& config, std::size_t cases) const {
    return cells(group_label(config.task), label(config.task.mode), label(config.layout),
                 config.threads, cases);
  }

 private:
  template <class Threads, class Cases>
  std::string cells(std::string_view group, std::string_view mode, std::string_view layout,
                    const Threads& threads, const Cases& cases) const {
    return fmt::format("  {:<{}} {:<9} {:<6} {:>7} {:>5}", group, width_, mode, layout, threads,
                       cases);
  }

  std::size_t width_ = 8;
};

// Nothing if no summary has the figure.
void print_figures(std::string_view title, const std::vector<Summary>& summaries,
                   std::optional<Figure> Summary::*member) {
  const Keys keys(summaries);
  bool started = false;
  for (const Summary& summary : summaries) {
    const std::optional<Figure>& figure = summary.*member;
    if (!figure) continue;
    if (!std::exchange(started, true)) {
      fmt::print("\n{}\n{} {:>10}  worst case\n", title, keys.headings(), "mean");
    }
    fmt::print("{}{}  {:.2f}x {}\n", keys.of(summary.config, figure->cases),
               ratio_cell(figure->mean), figure->worst_value,
               describe(figure->worst->matrix, figure->worst->config.task));
  }
}

void print_scores(const std::vector<Score>& scores) {
  if (!scores.empty()) fmt::print("\nTargets\n");
  for (const Score& score : scores) {
    fmt::print("  {}: met in {} of {} cases; mean {:.2f}x, worst {:.2f}x {}\n", score.target.goal,
               score.met, score.ratio.cases, score.ratio.mean, score.ratio.worst_value,
               describe(score.ratio.worst->matrix, score.ratio.worst->config.task));
  }
}

std::string ratio_headings(const Conditions& conditions, int peer_width) {
  std::string headings;
  for (const std::string_view peer : conditions.peers) {
    headings += fmt::format(" {:>{}}", fmt::format("vs {}", peer), peer_width);
  }
  return conditions.peers.empty() ? headings : fmt::format("{} {:>10}", headings, "vs best");
}

void print_conditions(const Conditions& conditions) {
  fmt::print("spgrad {}", SPGRAD_VERSION);
  for (const Version& peer : conditions.versions) fmt::print(", {} {}", peer.library, peer.number);
  if (conditions.mkl_kernels) fmt::print(", with MKL's {} kernels", *conditions.mkl_kernels);
  fmt::print(" on {}\nMedians of {} rounds of {} ms. Above 1x, spgrad is faster.\n",
             conditions.processor(), conditions.effort.rounds, conditions.effort.round_ms);
  for (const Rates& rates : conditions.rates) print_rates(rates);
}

std::string matrix_heading(const Result& result) {
  return fmt::format("{}: {} x {}, {} entries", printable(result.matrix), result.rows, result.cols,
                     result.nnz);
}

void print_headings(const Conditions& conditions, const Result& result) {
  fmt::print("\n{}\n", matrix_heading(result));
  fmt::print("  {:<7} {:<8} {:<9} {:<6} {:>7} {:>8} {:>6} {:>8}{} {:>8}{}  strategy; notes\n",
             "shape", "dtype", "mode", "layout", "threads", "time", "spread", "GFLOP/s",
             conditions.has_ceilings() ? fmt::format(" {:>7} {:<12}", "ceiling", "set by") : "",
             "1st call", ratio_headings(conditions, peer_cell_width));
}

void print_case(const Conditions& conditions, const Result& result) {
  const Case& config = result.config;
  fmt::print("  {:<7} {:<8} {:<9} {:<6} {:>7} {:>8} {:>5.0f}% {:>8.2f}", shape_label(config.task),
             name(config.task.dtype), label(config.task.mode), label(config.layout), config.threads,
             duration(result.ours.median()), 100 * result.ours.spread(),
             result.gflops(result.ours));
  if (result.ceiling)
    fmt::print("{} {:<12}", share_cell(result.ceiling_share()), bound_label(*result.ceiling));
  fmt::print(" {:>8}", duration(result.ours.first_call));
  for (const std::string_view library : conditions.peers) {
    fmt::print("{}", peer_cell(result, result.peer(library)));
  }
  if (!conditions.peers.empty()) fmt::print("{}", ratio_cell(result.ratio_to_best()));
  fmt::print("{}\n", remarks(result));
}

void print_means(const Conditions& conditions, const Summary& summary, const Keys& keys) {
  fmt::print("{} {:>5} {:>8.2f}", keys.of(summary.config, summary.cases), summary.noisy,
             summary.gflops);
  if (summary.ceiling_share) fmt::print("{}", share_cell(summary.ceiling_share->mean));
  if (const Result* worst = summary.worst) {
    for (const std::string_view library : conditions.peers) {
      const auto peer = std::ranges::find(summary.ratios, library, &PeerRatio::library);
      fmt::print("{}", ratio_cell(peer != summary.ratios.end() ? std::optional(peer->ratio)
                                                               : std::nullopt));
    }
    fmt::print("{} {:>9}  {:.2f}x {}", ratio_cell(summary.ratio_to_best), summary.losing,
               worst->ratio_to_best().value(), describe(worst->matrix, worst->config.task));
  }
  fmt::print("\n");
}

}  // namespace

void print_latest_case(const Conditions& conditions, const std::vector<Result>& results) {
  const Result& result = results.back();
  const bool first = results.size() == 1;
  if (first) print_conditions(conditions);
  if (first || matrix_heading(result) != matrix_heading(results[results.size() - 2])) {
    print_headings(conditions, result);
  }
  print_case(conditions, result);
  std::fflush(stdout);  // a pipe's reader sees each case as it ends
}

void print_summaries(const Conditions& conditions, const std::vector<Result>& results) {
  const std::vector<Summary> summaries = summarise(results);
  fmt::print("\nGeometric means on {}\n", conditions.processor());
  const Keys keys(summaries);
  fmt::print("{} noisy {:>8}{}{}{}\n", keys.headings(), "GFLOP/s",
             conditions.has_ceilings() ? " ceiling" : "",
             ratio_headings(conditions, ratio_cell_width),
             conditions.peers.empty() ? "" : fmt::format(" below {}  worst case", losing_ratio));
  for (const Summary& summary : summaries) print_means(conditions, summary, keys);
  if (const std::size_t noisy = std::ranges::count_if(results, &Result::noisy); noisy > 0) {
    fmt::print(
        "{} had a spread above {:g}%, too noisy to trust. Try more --rounds, or an idle machine.\n",
        counted(noisy, "case"), 100 * conditions.effort.max_spread);
  }
  print_figures(
      fmt::format("Speed-up over one thread, on cases that take it over {}", duration(long_case)),
      summaries, &Summary::thread_speedup);
  print_figures("First call's time over MKL's create, optimise and first call", summaries,
                &Summary::first_call_over_mkl);
  print_figures("Time over float32's", summaries, &Summary::over_float32);
  print_scores(score_targets(results, conditions.targets));
  print_verdicts(results);
}

}  // namespace spgrad::bench
