#pragma once

#include <optional>
#include <string>

namespace spgrad::bench::reports {

// The files that the command line names.
struct Request {
  std::optional<std::string> csv;
  std::optional<std::string> html;
  std::optional<std::string> chart;
  std::optional<std::string> from;     // a saved run, to stand for a new one
  std::optional<std::string> compare;  // an earlier run
};

}  // namespace spgrad::bench::reports
