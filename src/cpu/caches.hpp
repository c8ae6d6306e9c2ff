#pragma once

#include <cstdint>

namespace spgrad::detail::cpu {

// In bytes. They are read once, so every thread and every run cuts a product in the same way.
struct CacheSizes {
  std::int64_t second_level = std::int64_t{512} << 10;
  std::int64_t last_level = std::int64_t{32} << 20;  // also the most that one job can count on

  // A large L2 tends to mean a distant L3. Each side of this is tuned on one CPU: an Ice Lake Xeon,
  // whose L3 is five times slower than its L2, and a Zen EPYC.
  bool leans_on_second_level() const { return second_level >= std::int64_t{1} << 20; }
};

const CacheSizes& cache_sizes();

}  // namespace spgrad::detail::cpu
