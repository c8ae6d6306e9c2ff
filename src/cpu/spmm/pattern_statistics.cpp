#include "src/cpu/spmm/pattern_statistics.hpp"

#include <algorithm>
#include <array>
#include <span>

namespace spgrad::detail::cpu {
namespace {

using Row = std::span<const std::int32_t>;

Row row_of(const CsrView& pattern, std::int64_t row) {
  return {pattern.columns + pattern.offsets[row], pattern.columns + pattern.offsets[row + 1]};
}

// Calls body(entry, its row) for about `count` evenly spaced entries, and returns their number.
template <class Body>
std::int64_t sample_entries(const CsrView& pattern, std::int64_t count, const Body& body) {
  const std::int64_t gap = pattern.nnz / count + 1;
  std::int64_t taken = 0;
  for (std::int64_t e = gap / 2; e < pattern.nnz; e += gap, ++taken) {
    body(e, std::upper_bound(pattern.offsets, pattern.offsets + pattern.rows, e) - 1 -
                pattern.offsets);
  }
  return taken;
}

bool follows_row_above(const CsrView& pattern) {
  std::int64_t near = 0;
  const std::int64_t count =
      sample_entries(pattern, std::clamp<std::int64_t>(pattern.nnz / 1024, 64, 256),
                     [&](std::int64_t e, std::int64_t row) {
                       if (row == 0) return;
                       const Row above = row_of(pattern, row - 1);
                       const auto found = std::ranges::lower_bound(above, pattern.columns[e] - 1);
                       if (found != above.end() && *found <= pattern.columns[e]) ++near;
                     });
  return 3 * near > 2 * count;
}

// Whether it is one of three rows in succession that look alike.
bool is_in_node(const CsrView& pattern, std::int64_t row) {
  const Row own = row_of(pattern, row);
  const auto looks_alike = [&](std::int64_t other) {
    if (other < 0 || other >= pattern.rows) return false;
    const Row columns = row_of(pattern, other);
    return own.size() == columns.size() && own[0] == columns[0] && own.back() == columns.back();
  };
  return looks_alike(row - 1) ? looks_alike(row + 1) || looks_alike(row - 2)
                              : looks_alike(row + 1) && looks_alike(row + 2);
}

}  // namespace

// An entry whose column is in k rows of its tile needs 1/k of a load.
PatternStatistics sample_statistics(const CsrView& pattern) {
  PatternStatistics statistics{follows_row_above(pattern)};
  if (pattern.rows < 3 || pattern.nnz < 4 * pattern.rows) return statistics;
  double loads = 0;
  double repeats = 0;
  const auto add = [&](std::int64_t e, std::int64_t row) {
    const std::int64_t first = std::clamp<std::int64_t>(row - 1, 0, pattern.rows - 3);
    int holders = 1;
    for (std::int64_t other = first; other < first + 3; ++other) {
      if (other != row && std::ranges::binary_search(row_of(pattern, other), pattern.columns[e]))
        ++holders;
    }
    loads += 1.0 / holders;
    repeats += is_in_node(pattern, row) ? 1 : 0;
  };
  const auto count = static_cast<double>(
      sample_entries(pattern, std::clamp<std::int64_t>(pattern.nnz / 1024, 32, 256), add));
  statistics.loads_per_entry = loads / count;
  statistics.loads_saved_per_tile = (1 - statistics.loads_per_entry) * 3 *
                                    static_cast<double>(pattern.nnz) /
                                    static_cast<double>(pattern.rows);
  statistics.node_share = repeats / count;
  return statistics;
}

}  // namespace spgrad::detail::cpu
