// What the machine can do at best, as measured.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace spgrad::bench {

// A cache, or the memory.
struct Level {
  std::string name;                      // "L1", "L2", ... or "memory"
  std::optional<std::int64_t> capacity;  // in bytes, as one thread sees it; empty for the memory
  int copies = 1;                        // how many such caches the threads have between them
  double bytes_per_second = 0;           // read by all the threads together
};

struct Rates {
  int threads = 1;
  double float32_flops = 0;  // a second, with a multiply-add as two
  double float64_flops = 0;
  std::vector<Level> levels;  // from the nearest cache to the memory
};

// Takes a few tenths of a second for each thread count. Empty in a build without native code, and
// where the system doesn't list its caches.
std::vector<Rates> measure_rates(const std::vector<int>& thread_counts);

}  // namespace spgrad::bench
