#include "results.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace spgrad::bench {
namespace {

using Members = std::vector<const Result*>;

double quantile(std::vector<double> samples, double fraction) {
  std::sort(samples.begin(), samples.end());
  const double place = fraction * static_cast<double>(samples.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  const std::size_t above = std::min(below + 1, samples.size() - 1);
  return std::lerp(samples[below], samples[above], place - std::floor(place));
}

template <class Figure>
double geometric_mean(const Members& members, Figure figure) {
  double logs = 0;
  for (const Result* result : members) logs += std::log(figure(*result));
  return std::exp(logs / static_cast<double>(members.size()));
}

bool summarised_together(const Case& a, const Case& b) {
  return a.task.group == b.task.group && a.task.mode == b.task.mode && a.layout == b.layout &&
         a.threads == b.threads;
}

Summary summary_of(const Members& members) {
  Summary summary;
  summary.config = members.front()->config;
  summary.cases = members.size();
  summary.gflops = geometric_mean(members, [](const Result& r) { return r.gflops(r.ours); });
  for (std::size_t peer = 0; peer < members.front()->peers.size(); ++peer) {
    summary.ratios.push_back(
        geometric_mean(members, [peer](const Result& r) { return r.ratio_to(r.peers[peer]); }));
  }
  if (!summary.ratios.empty()) {
    summary.ratio_to_best =
        geometric_mean(members, [](const Result& r) { return r.ratio_to_best().value(); });
    summary.worst = *std::ranges::min_element(members, {}, &Result::ratio_to_best);
  }
  return summary;
}

}  // namespace

double Timing::median() const { return quantile(rounds, 0.5); }
double Timing::fastest() const { return quantile(rounds, 0); }
double Timing::spread() const {
  return (quantile(rounds, 0.75) - quantile(rounds, 0.25)) / median();
}

double Result::gflops(const Timing& timing) const {
  const Task& task = config.task;
  const double products = task.training() ? 3 : 1;
  return 2e-9 * products * static_cast<double>(nnz) * task.batch * task.width / timing.median();
}

std::optional<double> Result::ratio_to_best() const {
  if (peers.empty()) return std::nullopt;
  return ratio_to(*std::ranges::min_element(peers, {}, &Timing::median));
}

std::vector<std::string> Result::errors() const {
  std::vector<std::string> lines;
  const auto add = [&](const Timing& timing) {
    if (timing.error) lines.push_back(fmt::format("{}: {}", timing.library, *timing.error));
  };
  add(ours);
  for (const Timing& peer : peers) add(peer);
  return lines;
}

std::string describe(std::string_view matrix, const Task& task) {
  return fmt::format("{} {} {}", matrix, shape_label(task), name(task.dtype));
}

std::string shape_label(const Task& task) {
  return task.batch > 1 ? fmt::format("{}x{}", task.batch, task.width)
                        : fmt::format("n={}", task.width);
}

std::vector<Summary> summarise(const std::vector<Result>& results) {
  std::vector<Members> sets;
  for (const Result& result : results) {
    const auto set = std::ranges::find_if(sets, [&](const Members& members) {
      return summarised_together(members.front()->config, result.config);
    });
    (set == sets.end() ? sets.emplace_back() : *set).push_back(&result);
  }
  std::vector<Summary> summaries;
  summaries.reserve(sets.size());
  for (const Members& members : sets) summaries.push_back(summary_of(members));
  return summaries;
}

std::vector<Score> score(const std::vector<Result>& results, const std::vector<Target>& targets) {
  const auto ratio = [](const Result& result) { return result.ratio_to(result.peers.at(0)); };
  std::vector<Score> scores;
  for (const Target& target : targets) {
    Members members;
    std::size_t met = 0;
    for (const Result& result : results) {
      if (!target.covers(result.config)) continue;
      members.push_back(&result);
      if (ratio(result) >= target.ratio && result.errors().empty()) ++met;
    }
    if (members.empty()) continue;
    const Result* worst =
        *std::ranges::min_element(members, {}, [&](const Result* r) { return ratio(*r); });
    scores.push_back(
        {target, members.size(), met, geometric_mean(members, ratio), worst, ratio(*worst)});
  }
  return scores;
}

}  // namespace spgrad::bench
