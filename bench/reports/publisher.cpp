#include "publisher.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <utility>
#include <vector>

#include "charts.hpp"
#include "documents.hpp"
#include "output_file.hpp"

namespace spgrad::bench::reports {
namespace {

struct Format {
  std::string_view option;
  std::optional<std::string> Request::*path;
  std::string (*render)(const Run& run);
};

constexpr std::array formats{Format{"--csv", &Request::csv, csv_table},
                             Format{"--html", &Request::html, html_page},
                             Format{"--chart", &Request::chart, stand_alone_chart}};

void check_outputs(const Request& request) {
  std::vector<std::pair<std::string_view, std::string>> taken;
  if (request.from) taken.emplace_back("--from", *request.from);
  if (request.compare) taken.emplace_back("--compare", *request.compare);
  for (const Format& format : formats) {
    const std::optional<std::string>& path = request.*format.path;
    if (!path) continue;
    check_writable(*path);
    for (const auto& [option, other] : taken) {
      if (!same_file(*path, other)) continue;
      throw std::invalid_argument(
          fmt::format("{} would overwrite {}, the file of {}", format.option, *path, option));
    }
    taken.emplace_back(format.option, *path);
  }
}

}  // namespace

Publisher::Publisher(Request request) : request_(std::move(request)) {
  check_outputs(request_);
  if (request_.compare) earlier_ = load_run(*request_.compare);
}

void Publisher::publish(std::string_view document, std::FILE* console) const {
  const auto wanted = [this](const Format& format) { return (request_.*format.path).has_value(); };
  if (earlier_ || std::ranges::any_of(formats, wanted)) {
    publish(parse_run(document, "this run's JSON"), console);
  }
}

bool Publisher::publish_saved(std::FILE* console) const {
  const Run run = load_run(request_.from.value());
  fmt::print(console, "{}", summary_text(run));
  publish(run, console);
  return std::ranges::all_of(run.cases, &Record::correct);
}

void Publisher::publish(const Run& run, std::FILE* console) const {
  if (earlier_) fmt::print(console, "\n{}", comparison_text(*earlier_, run));
  for (const Format& format : formats) {
    if (const auto& path = request_.*format.path) write_file(*path, format.render(run));
  }
}

}  // namespace spgrad::bench::reports
