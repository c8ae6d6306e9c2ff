// Each prints a table, and throws if a result is wrong or no matrix suits it.
#pragma once

#include <spgrad/solvers.hpp>
#include <vector>

#include "system.hpp"

namespace spgrad::bench {

void compare_direct(const std::vector<Source>& sources);
void compare_cg(const std::vector<Source>& sources);
// The peak is the whole process's, so nothing else should have run.
void measure_memory(const Source& source, Method method);

}  // namespace spgrad::bench
