// A run as the document that --json prints. Its fields are a promise: add to them, and rename none.
#pragma once

#include <string>
#include <vector>

#include "conditions.hpp"
#include "results.hpp"

namespace spgrad::bench {

std::string json_document(const Conditions& conditions, const std::vector<Result>& results);

}  // namespace spgrad::bench
