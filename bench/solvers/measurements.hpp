// The modes. Each prints a table, and throws if a result is wrong or no matrix suits it.
#pragma once

#include <spgrad/solvers.hpp>
#include <vector>

#include "options.hpp"
#include "sources.hpp"

namespace spgrad::bench {

void compare_direct(const std::vector<Source>& sources, const Options& options);
void compare_cg(const std::vector<Source>& sources, const Options& options);
void compare_incomplete(const std::vector<Source>& sources, const Options& options);
void compare_amg(const std::vector<Source>& sources, const Options& options);
void measure_reuse(const std::vector<Source>& sources, const Options& options);
void measure_blocks(const std::vector<Source>& sources, const Options& options);
void measure_constraints(const std::vector<Source>& sources, const Options& options);
void measure_eigsh(const std::vector<Source>& sources, const Options& options);

// These fork, or read the whole process's peak, so nothing else should have run.
void measure_memory(const Source& source, Method method);
void measure_pardiso_memory(const Source& source, const Options& options);
void compare_memory(const std::vector<Source>& sources, const Options& options);

}  // namespace spgrad::bench
