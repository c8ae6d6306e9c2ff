#include "src/cpu/spmm/row_partition.hpp"

namespace spgrad::detail::cpu {

RowPartition::RowPartition(const CsrView& pattern, std::int64_t target, std::int64_t row_group) {
  constexpr std::int64_t work_per_row = 4;
  for (std::int64_t first = 0;;) {
    first_row_.push_back(static_cast<std::int32_t>(first));
    work_before_.push_back(pattern.offsets[first] + first * work_per_row);
    if (first == pattern.rows) break;

    const auto entries = [offsets = pattern.offsets + first](std::int64_t count) {
      return offsets[count] - offsets[0];
    };
    const std::int64_t most = std::min(max_rows - max_rows % row_group, pattern.rows - first);
    std::int64_t count = std::min(row_group, most);
    while (count < most && entries(count) < target) count = std::min(count + row_group, most);
    while (count > 1 && entries(count - 1) >= 16 * target) --count;
    max_entries_ = std::max(max_entries_, entries(count));
    first += count;
  }
}

std::int64_t RowPartition::block_at(std::int64_t work) const {
  const auto after = std::lower_bound(work_before_.begin(), work_before_.end() - 1, work);
  const bool before_is_nearer = after != work_before_.begin() && work - after[-1] < *after - work;
  return after - work_before_.begin() - (before_is_nearer ? 1 : 0);
}

}  // namespace spgrad::detail::cpu
