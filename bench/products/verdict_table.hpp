// For each layer and each number of inputs, whether sparse beats dense.
#pragma once

#include <vector>

#include "results.hpp"

namespace spgrad::bench {

// Prints nothing for a run without layers.
void print_verdicts(const std::vector<Result>& results);

}  // namespace spgrad::bench
