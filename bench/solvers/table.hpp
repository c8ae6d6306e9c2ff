#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sources.hpp"

namespace spgrad::bench {

// A line for each source, and then a blank one. `row` gives the text that follows the name, or
// throws Unsuitable.
void print_rows(const std::vector<Source>& sources,
                const std::function<std::string(const Source&)>& row);

}  // namespace spgrad::bench
