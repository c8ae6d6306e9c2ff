#pragma once

#include <cstdint>

namespace spgrad::detail::cpu {

// In bytes. They steer prefetching and streaming only, never the order of a sum.
struct CacheSizes {
  std::int64_t second_level = std::int64_t{1} << 20;
  std::int64_t last_level = std::int64_t{32} << 20;  // also the most that one job can count on
};

const CacheSizes& cache_sizes();

}  // namespace spgrad::detail::cpu
