#include "src/core/index_map.hpp"

#include <algorithm>

namespace spgrad::detail {

RankedPositions rank_positions(const IndexMap& map) {
  HostVector<std::int64_t> used(map.size());
  for (std::int64_t j = 0; j < map.size(); ++j) used[j] = map[j];
  std::ranges::sort(used);
  used.erase(std::unique(used.begin(), used.end()), used.end());
  const auto rank = [&](std::int64_t j) {
    return std::ranges::lower_bound(used, map[j]) - used.begin();
  };
  return {IndexMap::from(used, map.range(), true),
          IndexMap::of(map.size(), std::ssize(used), map.injective(), rank)};
}

}  // namespace spgrad::detail
