#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <map>
#include <tuple>

#include "documents.hpp"
#include "statistics.hpp"
#include "support/quantile.hpp"
#include "support/text.hpp"

namespace spgrad::bench::reports {
namespace {

struct Pair {
  const Record* earlier;
  const Record* later;

  double slowdown() const { return later->ours.seconds / earlier->ours.seconds; }
  double noise() const { return margin_of_noise(earlier->ours.spread, later->ours.spread); }
  bool regressed() const { return slowdown() > 1 + noise(); }
  bool gained() const { return 1 / slowdown() > 1 + noise(); }
};

struct Matching {
  std::vector<Pair> pairs;
  Records only_earlier;
  Records only_later;
};

auto identity(const Record& r) {
  return std::tuple(r.matrix, r.rows, r.cols, r.nnz, r.group, r.batch, r.width, r.dtype, r.mode,
                    r.layout, r.threads);
}

// A case that was run more than once is paired in order.
Matching match(const Run& earlier, const Run& later) {
  std::map<decltype(identity(Record())), std::deque<const Record*>> waiting;
  for (const Record& record : earlier.cases) waiting[identity(record)].push_back(&record);
  Matching matching;
  for (const Record& record : later.cases) {
    auto& partners = waiting[identity(record)];
    if (partners.empty()) {
      matching.only_later.push_back(&record);
    } else {
      matching.pairs.push_back({partners.front(), &record});
      partners.pop_front();
    }
  }
  for (const auto& [key, left] : waiting) {
    matching.only_earlier.insert(matching.only_earlier.end(), left.begin(), left.end());
  }
  std::ranges::sort(matching.only_earlier);  // back into the run's order
  return matching;
}

std::string describe(const Record& record) {
  return fmt::format("{}, {}, {}{}{}", record.title(), record.series(),
                     counted(record.threads, "thread"), record.noisy ? ", noisy" : "",
                     record.correct ? "" : "  WRONG");
}

std::string change(double slowdown) { return fmt::format("{:+.1f}%", 100 * (slowdown - 1)); }

// A peer that moved as far as spgrad points to the machine, and not to the code.
std::string peer_change(const Pair& pair) {
  const Time* now = pair.later->best_peer();
  const Time* before = now != nullptr ? pair.earlier->peer(now->library) : nullptr;
  return before != nullptr ? change(now->seconds / before->seconds) : "-";
}

std::string changes(std::string_view heading, std::vector<Pair> pairs,
                    bool (Pair::*shown)() const) {
  std::erase_if(pairs, [shown](const Pair& pair) { return !(pair.*shown)(); });
  if (pairs.empty()) return {};
  std::ranges::stable_sort(pairs, std::greater(),
                           [](const Pair& pair) { return std::abs(std::log(pair.slowdown())); });
  std::string text = fmt::format("\n{}\n  {:>8} {:>8} {:>8} {:>6} {:>9}  case\n", heading, "before",
                                 "now", "change", "noise", "best peer");
  for (const Pair& pair : pairs) {
    text += fmt::format("  {:>8} {:>8} {:>8} {:>5.0f}% {:>9}  {}\n",
                        duration(pair.earlier->ours.seconds), duration(pair.later->ours.seconds),
                        change(pair.slowdown()), 100 * pair.noise(), peer_change(pair),
                        describe(*pair.later));
  }
  return text;
}

// A matrix without any match takes one line, however many cases it has.
std::string unmatched(std::string_view heading, const Records& records, const Run& run) {
  if (records.empty()) return {};
  std::string text = fmt::format("\n{}: {}\n", heading, counted(records.size(), "case"));
  for (const std::string& matrix : distinct(records, &Record::matrix_with_size)) {
    const Records members = where(records, &Record::matrix_with_size, matrix);
    if (members.size() > 1 && members == where(all_cases(run), &Record::matrix_with_size, matrix)) {
      text += fmt::format("  {}: all {} cases\n", matrix, members.size());
      continue;
    }
    for (const Record* record : members) text += fmt::format("  {}\n", describe(*record));
  }
  return text;
}

std::string mean_changes(const std::vector<Pair>& pairs) {
  if (pairs.empty()) return {};
  Records matched;
  std::map<const Record*, double> slowdowns;
  for (const Pair& pair : pairs) {
    matched.push_back(pair.later);
    slowdowns[pair.later] = pair.slowdown();
  }
  std::string text = fmt::format("\nGeometric means of the change in time\n");
  text += fmt::format("  {:<24} {:>7} {:>5} {:>8}\n", "group", "threads", "cases", "change");
  for (const Records& set : summary_sets(matched)) {
    const auto mean = geometric_mean(set, [&](const Record& r) { return slowdowns.at(&r); });
    text += fmt::format("  {:<24} {:>7} {:>5} {:>8}\n", set[0]->series(), set[0]->threads,
                        set.size(), change(mean.value()));
  }
  return text;
}

std::string difference(std::string_view what, std::string_view before, std::string_view now) {
  if (before == now) return {};
  return fmt::format("The {} differ:\n  before  {}\n  now     {}\n", what, before, now);
}

}  // namespace

std::string comparison_text(const Run& earlier, const Run& later) {
  const auto [pairs, only_earlier, only_later] = match(earlier, later);
  const std::size_t regressions = std::ranges::count_if(pairs, &Pair::regressed);
  const std::size_t gains = std::ranges::count_if(pairs, &Pair::gained);

  std::string text = fmt::format("Against the earlier run: {}, {}, {} within the noise\n",
                                 counted(regressions, "regression"), counted(gains, "gain"),
                                 counted(pairs.size() - regressions - gains, "case"));
  if (pairs.empty()) text += "The runs have no case in common.\n";
  text += difference("CPUs", earlier.cpu, later.cpu);
  text += difference("GPUs", earlier.gpu.value_or("none"), later.gpu.value_or("none"));
  text += difference("versions", earlier.versions, later.versions);
  text += changes("Regressions", pairs, &Pair::regressed);
  text += changes("Gains", pairs, &Pair::gained);
  text += unmatched("Only in the earlier run", only_earlier, earlier);
  text += unmatched("Only in this run", only_later, later);
  return text + mean_changes(pairs);
}

}  // namespace spgrad::bench::reports
