#pragma once

#include <cstdint>

namespace spgrad::detail::cpu {

// In bytes. They are read once, so every thread and every run cuts a product in the same way.
struct CacheSizes {
  std::int64_t second_level = std::int64_t{1} << 20;
  std::int64_t last_level = std::int64_t{32} << 20;  // also the most that one job can count on

  // CPUs with a large L2 have it because their L3 is far away: 4 to 5 times slower on a Xeon.
  bool leans_on_second_level() const { return second_level >= std::int64_t{1} << 20; }
};

const CacheSizes& cache_sizes();

}  // namespace spgrad::detail::cpu
