// From the command line's arguments to the matrices that they stand for.
#pragma once

#include <string>
#include <vector>

#include "cases.hpp"
#include "workloads.hpp"

namespace spgrad::bench {

struct Workload {
  Matrix matrix;
  Purpose purpose = Purpose::general;
  bool can_be_a_layer = false;
};

struct Workloads {
  std::vector<Workload> items;
  std::vector<std::string> notes;  // on the tensors that were left out
};

// The generated workloads, and the named case.
std::vector<std::string> workload_names();

// Each source is such a name, a file or a folder. Of a checkpoint, it takes the matrices that match
// one of the glob `patterns`, or without patterns the pruned ones.
Workloads load_workloads(const std::vector<std::string>& sources,
                         const std::vector<std::string>& patterns);

}  // namespace spgrad::bench
