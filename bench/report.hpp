#pragma once

#include <memory>
#include <string>
#include <vector>

#include "peers/peers.hpp"
#include "results.hpp"
#include "settings.hpp"

namespace spgrad::bench {

// What a figure must be quoted with.
struct Conditions {
  std::string cpu;
  std::vector<peers::Library> peers;
  Effort effort;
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
  virtual void finish(const std::vector<Summary>& summaries) = 0;
};

std::unique_ptr<Report> table_report(const Conditions& conditions);
std::unique_ptr<Report> json_report(const Conditions& conditions);

}  // namespace spgrad::bench
