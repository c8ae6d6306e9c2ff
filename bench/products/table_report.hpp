// A run as a table on stdout, which grows as the cases are measured.
#pragma once

#include <vector>

#include "conditions.hpp"
#include "results.hpp"

namespace spgrad::bench {

// The row of the last result, under any headings that the earlier ones didn't bring.
void print_latest_case(const Conditions& conditions, const std::vector<Result>& results);

void print_summaries(const Conditions& conditions, const std::vector<Result>& results);

}  // namespace spgrad::bench
