#include "src/cpu/caches.hpp"

#include <algorithm>
#include <fstream>
#include <string>

#include "src/core/fork.hpp"

namespace spgrad::detail::cpu {
namespace {

// From the kernel: on AMD, sysconf gives the whole package's L3, of which a core sees a part.
CacheSizes read_cache_sizes() {
  CacheSizes sizes;
  for (int index = 0;; ++index) {
    const std::string folder = "/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index);
    int level = 0;
    std::int64_t kibibytes = 0;
    if (!(std::ifstream(folder + "/level") >> level)) return sizes;
    if (!(std::ifstream(folder + "/size") >> kibibytes)) return sizes;
    if (level == 2) sizes.second_level = kibibytes << 10;
    if (level == 3) sizes.last_level = std::min(sizes.last_level, kibibytes << 10);
  }
}

}  // namespace

const CacheSizes& cache_sizes() { return computed_once<read_cache_sizes>(); }

}  // namespace spgrad::detail::cpu
