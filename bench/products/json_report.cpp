#include "json_report.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

namespace spgrad::bench {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json timing_json(const Result& result, const Timing& timing) {
  return {{"seconds", timing.median()},    {"gflops", result.gflops(timing)},
          {"spread", timing.spread()},     {"first_call_seconds", timing.first_call},
          {"route", timing.route},         {"rounds", timing.rounds},
          {"error", or_null(timing.error)}};
}

Json config_json(const Case& config) {
  return {{"group", config.task.group},
          {"mode", label(config.task.mode)},
          {"layout", label(config.layout)},
          {"threads", config.threads}};
}

Json task_json(const Result& result) {
  const Task& task = result.config.task;
  return {{"matrix", result.matrix},
          {"batch", task.batch},
          {"width", task.width},
          {"dtype", name(task.dtype)}};
}

Json score_json(const Score& score) {
  Json worst = task_json(*score.ratio.worst);
  worst["ratio"] = score.ratio.worst_value;
  return {{"goal", score.target.goal},  {"least_ratio", score.target.ratio},
          {"cases", score.ratio.cases}, {"met", score.met},
          {"ratio", score.ratio.mean},  {"worst", worst}};
}

Json figure_json(const std::optional<Figure>& figure) {
  if (!figure) return {};
  Json worst = task_json(*figure->worst);
  worst["value"] = figure->worst_value;
  return {{"cases", figure->cases}, {"mean", figure->mean}, {"worst", worst}};
}

Json summary_json(const Summary& summary) {
  const Task& task = summary.config.task;
  Json entry = config_json(summary.config);
  entry["dtype"] = task.half_precision() ? Json(name(task.dtype)) : Json();
  entry["cases"] = summary.cases;
  entry["gflops"] = summary.gflops;
  for (const PeerRatio& peer : summary.ratios)
    entry["ratios"][std::string(peer.library)] = peer.ratio;
  entry["ratios"]["best"] = or_null(summary.ratio_to_best);
  entry["worst"] = nullptr;
  if (summary.worst != nullptr) {
    entry["worst"] = task_json(*summary.worst);
    entry["worst"]["ratio"] = or_null(summary.worst->ratio_to_best());
  }
  entry["losing"] = summary.losing;
  entry["noisy"] = summary.noisy;
  entry["ceiling_share"] = figure_json(summary.ceiling_share);
  entry["thread_speedup"] = figure_json(summary.thread_speedup);
  entry["first_call_over_mkl"] = figure_json(summary.first_call_over_mkl);
  entry["over_float32"] = figure_json(summary.over_float32);
  return entry;
}

Json ceiling_json(const Result& result) {
  const std::optional<Ceiling>& ceiling = result.ceiling;
  return {{"flops", result.work.flops},
          {"bytes", result.work.bytes},
          {"ceiling_seconds", ceiling ? Json(ceiling->seconds) : Json()},
          {"ceiling_bound", ceiling ? Json(label(ceiling->bound)) : Json()},
          {"ceiling_level", ceiling && !ceiling->level.empty() ? Json(ceiling->level) : Json()},
          {"ceiling_share", or_null(result.ceiling_share())}};
}

Json machine_json(const std::vector<Rates>& all_rates) {
  Json machine;
  for (const Rates& rates : all_rates) {
    Json levels = Json::array();
    for (const Level& level : rates.levels) {
      levels.push_back({{"name", level.name},
                        {"capacity_bytes", or_null(level.capacity)},
                        {"copies", level.copies},
                        {"bytes_per_second", level.bytes_per_second}});
    }
    machine["rates"].push_back({{"threads", rates.threads},
                                {"float32_flops", rates.float32_flops},
                                {"float64_flops", rates.float64_flops},
                                {"levels", levels}});
  }
  return machine;
}

// Three significant digits are plenty for a picture, and keep the file small.
Json density_json(double density) {
  if (density == 0) return 0;
  const double scale = std::pow(10, 2 - std::floor(std::log10(density)));
  return std::round(density * scale) / scale;
}

Json matrices_json(const std::vector<Portrait>& portraits) {
  Json matrices = Json::array();
  for (const Portrait& matrix : portraits) {
    Json grid = Json::array();
    for (const std::vector<double>& blocks : matrix.density) {
      Json& row = grid.emplace_back();
      for (const double density : blocks) row.push_back(density_json(density));
    }
    matrices.push_back({{"name", matrix.name},
                        {"rows", matrix.rows},
                        {"cols", matrix.cols},
                        {"nnz", matrix.nnz},
                        {"density", grid}});
  }
  return matrices;
}

Json case_json(const Result& result) {
  Json timings{{"spgrad", timing_json(result, result.ours)}};
  Json ratios = Json::object();
  for (const Timing& peer : result.peers) {
    timings[std::string(peer.library)] = timing_json(result, peer);
    ratios[std::string(peer.library)] = result.ratio_to(peer);
  }
  ratios["best"] = or_null(result.ratio_to_best());
  if (result.in_float32) timings["float32"] = timing_json(result, *result.in_float32);

  Json entry = task_json(result);
  entry.update(config_json(result.config));
  entry.update({{"rows", result.rows}, {"cols", result.cols}, {"nnz", result.nnz}});
  entry.update(ceiling_json(result));
  const std::optional<Verdict> verdict = result.verdict();
  entry.update({{"correct", result.errors().empty()},
                {"strategy", result.strategy.empty() ? Json() : Json(result.strategy)},
                {"verdict", verdict ? Json(label(*verdict)) : Json()},
                {"attempts", result.attempts},
                {"noisy", result.noisy},
                {"over_float32", or_null(result.over_float32())},
                {"ratios", ratios},
                {"timings", timings}});
  return entry;
}

}  // namespace

std::string json_document(const Conditions& conditions, const std::vector<Result>& results) {
  Json versions{{"spgrad", SPGRAD_VERSION}};
  for (const Version& peer : conditions.versions) {
    versions[std::string(peer.library)] = peer.number;
  }
  Json document{{"cpu", conditions.cpu},
                {"gpu", or_null(conditions.gpu)},
                {"versions", versions},
                {"mkl_kernels", conditions.mkl_kernels ? Json(*conditions.mkl_kernels) : Json()},
                {"rounds", conditions.effort.rounds},
                {"round_ms", conditions.effort.round_ms},
                {"max_spread", conditions.effort.max_spread},
                {"machine", machine_json(conditions.rates)},
                {"cases", Json::array()},
                {"summaries", Json::array()},
                {"targets", Json::array()},
                {"matrices", matrices_json(conditions.matrices)}};
  for (const Result& result : results) document["cases"].push_back(case_json(result));
  for (const Summary& summary : summarise(results))
    document["summaries"].push_back(summary_json(summary));
  for (const Score& score : score_targets(results, conditions.targets))
    document["targets"].push_back(score_json(score));
  // A file's name need not be valid UTF-8.
  return document.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace spgrad::bench
