// Turns a run's JSON document into the reports that were asked for.
#pragma once

#include <cstdio>
#include <optional>
#include <string_view>

#include "request.hpp"
#include "run.hpp"

namespace spgrad::bench::reports {

class Publisher {
 public:
  // Checks every path and reads the earlier run, so that no measurement is lost to a mistake.
  explicit Publisher(Request request);

  // Writes the files, and prints any comparison to `console`.
  void publish(std::string_view document, std::FILE* console) const;
  // The same for the request's saved run, after its summary. False if it has a wrong result.
  bool publish_saved(std::FILE* console) const;

 private:
  void publish(const Run& run, std::FILE* console) const;

  Request request_;
  std::optional<Run> earlier_;
};

}  // namespace spgrad::bench::reports
