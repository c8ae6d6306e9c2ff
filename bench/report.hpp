#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "portrait.hpp"
#include "rates.hpp"
#include "results.hpp"
#include "settings.hpp"

namespace spgrad::bench {

struct Version {
  std::string_view library;
  std::string number;
};

// What a figure must be quoted with.
struct Conditions {
  std::string cpu;
  std::optional<std::string> gpu;  // if the products ran on one
  std::vector<Version> versions;
  std::vector<std::string_view> peers;  // a case may have only some of them
  std::vector<Target> targets;
  Effort effort;
  std::vector<Rates> rates;  // for each thread count; none on a GPU, or without native code
  std::vector<Portrait> matrices;

  const std::string& processor() const { return gpu ? *gpu : cpu; }
};

// One form of output, written to stdout.
class Report {
 public:
  Report() = default;
  Report(const Report&) = delete;
  Report& operator=(const Report&) = delete;
  virtual ~Report() = default;

  // Called as soon as each case has been measured.
  virtual void add(const Result& result) = 0;
  virtual void finish(const std::vector<Summary>& summaries, const std::vector<Score>& scores) = 0;
};

std::unique_ptr<Report> table_report(const Conditions& conditions);
std::unique_ptr<Report> json_report(const Conditions& conditions);

// What `json_report` prints.
std::string json_document(const Conditions& conditions, const std::vector<Result>& results);

}  // namespace spgrad::bench
