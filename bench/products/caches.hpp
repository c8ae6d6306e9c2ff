#pragma once

#include <cstdint>
#include <vector>

namespace spgrad::bench {

struct Cache {
  int level;
  std::int64_t bytes;
  int copies;  // in the whole machine
};

// The first processor's data caches, nearest first. Empty where the system doesn't list them.
std::vector<Cache> data_caches();

}  // namespace spgrad::bench
