#include "results.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "support/quantile.hpp"
#include "support/text.hpp"

namespace spgrad::bench {
namespace {

using Members = std::vector<const Result*>;

// `quantity` gives a number or an optional one, and `worse` orders two of its values.
template <class Quantity, class Worse>
std::optional<Figure> figure_of(const Members& members, Quantity quantity, Worse worse) {
  Figure figure;
  double logs = 0;
  for (const Result* result : members) {
    const std::optional<double> value = std::invoke(quantity, *result);
    if (!value) continue;
    logs += std::log(*value);
    if (++figure.cases == 1 || worse(*value, figure.worst_value)) {
      figure.worst = result;
      figure.worst_value = *value;
    }
  }
  if (figure.cases == 0) return std::nullopt;
  figure.mean = std::exp(logs / static_cast<double>(figure.cases));
  return figure;
}

template <class Quantity>
double geometric_mean(const Members& members, Quantity quantity) {
  return figure_of(members, quantity, std::less()).value().mean;
}

std::optional<double> thread_speedup(const Result& result, const std::vector<Result>& results) {
  if (result.config.threads == 1) return std::nullopt;
  const auto serial = std::ranges::find_if(results, [&](const Result& other) {
    return other.config.threads == 1 && other.matrix == result.matrix && other.nnz == result.nnz &&
           other.config.layout == result.config.layout && other.config.task == result.config.task;
  });
  if (serial == results.end() || serial->ours.median() <= long_case) return std::nullopt;
  return serial->ours.median() / result.ours.median();
}

std::optional<double> first_call_over_mkl(const Result& result) {
  const Timing* mkl = result.peer("mkl");
  if (mkl == nullptr) return std::nullopt;
  return result.ours.first_call / mkl->first_call;
}

bool summarised_together(const Case& a, const Case& b) {
  return group_label(a.task) == group_label(b.task) && a.task.mode == b.task.mode &&
         a.layout == b.layout && a.threads == b.threads;
}

Summary summary_of(const Members& members, const std::vector<Result>& results) {
  Summary summary;
  summary.config = members.front()->config;
  summary.cases = members.size();
  summary.noisy = std::ranges::count_if(members, &Result::noisy);
  summary.gflops = geometric_mean(members, [](const Result& r) { return r.gflops(r.ours); });
  for (const Timing& peer : members.front()->peers) {
    const auto ratio = [&](const Result& r) { return r.ratio_to(*r.peer(peer.library)); };
    summary.ratios.push_back({peer.library, geometric_mean(members, ratio)});
  }
  if (const auto best = figure_of(members, &Result::ratio_to_best, std::less())) {
    summary.ratio_to_best = best->mean;
    summary.worst = best->worst;
    summary.losing = std::ranges::count_if(
        members, [](const Result* r) { return r->ratio_to_best().value() < losing_ratio; });
  }
  const auto speedup = [&](const Result& r) { return thread_speedup(r, results); };
  summary.ceiling_share = figure_of(members, &Result::ceiling_share, std::less());
  summary.thread_speedup = figure_of(members, speedup, std::less());
  summary.first_call_over_mkl = figure_of(members, first_call_over_mkl, std::greater());
  summary.over_float32 = figure_of(members, &Result::over_float32, std::greater());
  return summary;
}

}  // namespace

double Timing::median() const { return bench::median(rounds); }
double Timing::fastest() const { return quantile(rounds, 0); }
double Timing::spread() const {
  return (quantile(rounds, 0.75) - quantile(rounds, 0.25)) / median();
}

const Timing* Result::peer(std::string_view library) const {
  const auto found = std::ranges::find(peers, library, &Timing::library);
  return found == peers.end() ? nullptr : &*found;
}

const Timing* Result::best_peer() const {
  return peers.empty() ? nullptr : &*std::ranges::min_element(peers, {}, &Timing::median);
}

double Result::gflops(const Timing& timing) const { return 1e-9 * work.flops / timing.median(); }

std::optional<double> Result::ratio_to_best() const {
  if (peers.empty()) return std::nullopt;
  return ratio_to(*best_peer());
}

std::optional<double> Result::ceiling_share() const {
  if (!ceiling) return std::nullopt;
  return ceiling->seconds / ours.median();
}

std::optional<double> Result::over_float32() const {
  if (!in_float32) return std::nullopt;
  return ours.median() / in_float32->median();
}

std::string_view label(Verdict verdict) {
  if (verdict == Verdict::tie) return "tie";
  return verdict == Verdict::sparse ? "sparse" : "dense";
}

std::optional<Verdict> Result::verdict() const {
  const Timing* dense = peer(dense_peer);
  if (dense == nullptr || !errors().empty()) return std::nullopt;
  const double margin = 1 + margin_of_noise(ours.spread(), dense->spread());
  if (ratio_to(*dense) > margin) return Verdict::sparse;
  return 1 / ratio_to(*dense) > margin ? Verdict::dense : Verdict::tie;
}

std::vector<std::string> Result::errors() const {
  std::vector<std::string> lines;
  const auto add = [&](const Timing& timing) {
    if (timing.error) lines.push_back(fmt::format("{}: {}", timing.library, *timing.error));
  };
  add(ours);
  if (in_float32) add(*in_float32);
  for (const Timing& rival : peers) add(rival);
  return lines;
}

std::string describe(std::string_view matrix, const Task& task) {
  return fmt::format("{} {} {}", printable(matrix), shape_label(task), name(task.dtype));
}

std::string shape_label(const Task& task) {
  if (task.layer()) return fmt::format("b={}", task.batch);
  return task.batch > 1 ? fmt::format("{}x{}", task.batch, task.width)
                        : fmt::format("n={}", task.width);
}

std::string group_label(const Task& task) {
  return task.half_precision() ? fmt::format("{} {}", task.group, name(task.dtype)) : task.group;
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
  for (const Members& members : sets) summaries.push_back(summary_of(members, results));
  return summaries;
}

std::vector<Score> score_targets(const std::vector<Result>& results,
                                 const std::vector<Target>& targets) {
  const auto ratio = [](const Result& result) { return result.ratio_to(result.peers.at(0)); };
  std::vector<Score> scores;
  for (const Target& target : targets) {
    Members members;
    std::size_t met = 0;
    for (const Result& result : results) {
      if (result.peers.empty() || !target.covers(result.config)) continue;
      members.push_back(&result);
      if (ratio(result) >= target.ratio && result.errors().empty()) ++met;
    }
    if (const auto figure = figure_of(members, ratio, std::less())) {
      scores.push_back({target, met, *figure});
    }
  }
  return scores;
}

}  // namespace spgrad::bench
