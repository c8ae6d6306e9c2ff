#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "report.hpp"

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
  Json worst = task_json(*score.worst);
  worst["ratio"] = score.worst_ratio;
  return {{"goal", score.target.goal}, {"least_ratio", score.target.ratio},
          {"cases", score.cases},      {"met", score.met},
          {"ratio", score.ratio},      {"worst", worst}};
}

class JsonReport final : public Report {
 public:
  explicit JsonReport(Conditions conditions) : conditions_(std::move(conditions)) {}

  void add(const Result& result) override {
    Json timings{{"spgrad", timing_json(result, result.ours)}};
    Json ratios = Json::object();
    for (const Timing& peer : result.peers) {
      timings[std::string(peer.library)] = timing_json(result, peer);
      ratios[std::string(peer.library)] = result.ratio_to(peer);
    }
    ratios["best"] = or_null(result.ratio_to_best());

    Json entry = task_json(result);
    entry.update(config_json(result.config));
    entry.update({{"rows", result.rows},
                  {"cols", result.cols},
                  {"nnz", result.nnz},
                  {"correct", result.errors().empty()},
                  {"ratios", ratios},
                  {"timings", timings}});
    cases_.push_back(entry);
  }

  void finish(const std::vector<Summary>& summaries, const std::vector<Score>& scores) override {
    Json versions{{"spgrad", SPGRAD_VERSION}};
    for (const Version& peer : conditions_.versions) {
      versions[std::string(peer.library)] = peer.number;
    }
    Json document{{"cpu", conditions_.cpu},
                  {"gpu", or_null(conditions_.gpu)},
                  {"versions", versions},
                  {"rounds", conditions_.effort.rounds},
                  {"round_ms", conditions_.effort.round_ms},
                  {"cases", cases_},
                  {"summaries", Json::array()},
                  {"targets", Json::array()}};
    for (const Summary& summary : summaries) document["summaries"].push_back(summary_json(summary));
    for (const Score& score : scores) document["targets"].push_back(score_json(score));
    // A file's name need not be valid UTF-8.
    fmt::print("{}\n", document.dump(2, ' ', false, Json::error_handler_t::replace));
  }

 private:
  Json summary_json(const Summary& summary) const {
    Json entry = config_json(summary.config);
    entry["cases"] = summary.cases;
    entry["gflops"] = summary.gflops;
    for (std::size_t i = 0; i < summary.ratios.size(); ++i) {
      entry["ratios"][std::string(conditions_.peers[i])] = summary.ratios[i];
    }
    entry["ratios"]["best"] = or_null(summary.ratio_to_best);
    entry["worst"] = nullptr;
    if (summary.worst != nullptr) {
      entry["worst"] = task_json(*summary.worst);
      entry["worst"]["ratio"] = or_null(summary.worst->ratio_to_best());
    }
    return entry;
  }

  Conditions conditions_;
  Json cases_ = Json::array();
};

}  // namespace

std::unique_ptr<Report> json_report(const Conditions& conditions) {
  return std::make_unique<JsonReport>(conditions);
}

}  // namespace spgrad::bench
