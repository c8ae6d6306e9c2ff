#pragma once

#include <functional>
#include <string>
#include <vector>

#include "call.hpp"

namespace spgrad::vendor_checks {

struct Probe {
  std::string label;
  bool relied_on;  // by the back end, so that the observation passes or fails
  std::function<Observation(const Session&)> observe;
};

struct Check {
  const char* question;
  std::vector<Probe> probes;
};

// Listing them doesn't start CUDA.
std::vector<Check> all_checks();

}  // namespace spgrad::vendor_checks
