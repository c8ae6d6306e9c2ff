#pragma once

#include <functional>
#include <string>
#include <vector>

#include "options.hpp"
#include "sources.hpp"

namespace spgrad::bench {

// A line for each source, and then a blank one. `row` gives the text that follows the name, or
// throws Unsuitable.
void print_rows(const std::vector<Source>& sources,
                const std::function<std::string(const Source&)>& row);

// Times a baseline and then the route under test, on each count of threads, and gives the row.
using Timed = std::function<double()>;
using TimePair = std::function<std::string(std::int64_t unknowns, const Timed&, const Timed&)>;

// A whole table of such pairs. With Better::lower, a ratio is the second's time over the first's.
void print_pairs(const std::vector<Source>& sources, const Options& options, Better better,
                 const std::function<std::string(const Source&, const TimePair&)>& row);

}  // namespace spgrad::bench
