#include "solvers/roots/colouring.hpp"

#include <algorithm>
#include <functional>

namespace spgrad::detail {
namespace {

// In backward passes. A forward derivative evaluates the function, and goes through it twice more.
constexpr std::int64_t forward_sweep_cost = 4;
// Fewer colours than this cost little beside a solve, and ask less of a user's own rules.
constexpr std::int64_t affordable_colours = 64;

// There are at least as many colours as the longest column that is left has entries. So this is the
// length above which it is cheapest to take columns out.
std::int64_t longest_coloured_column(const CsrView& columns) {
  HostVector<std::int64_t> lengths;
  for (std::int64_t col = 0; col < columns.rows; ++col) {
    const std::int64_t length = columns.offsets[col + 1] - columns.offsets[col];
    if (length > affordable_colours) lengths.push_back(length);
  }
  std::ranges::sort(lengths, std::greater());
  lengths.push_back(affordable_colours);
  const auto cost = [&](std::int64_t taken) { return taken * forward_sweep_cost + lengths[taken]; };
  std::int64_t best = 0;
  for (std::int64_t taken = 1; taken < std::ssize(lengths); ++taken) {
    if (cost(taken) < cost(best)) best = taken;
  }
  return lengths[best];
}

// Gives each row in turn the first colour that no row with a column in common has.
HostVector<std::int32_t> greedy_colours(const CsrView& rows, const CsrView& columns,
                                        const HostVector<std::uint8_t>& is_dense) {
  HostVector<std::int32_t> colours(rows.rows);
  HostVector<std::int32_t> barred_for;  // for each colour, the last row that couldn't have it
  for (std::int32_t row = 0; row < rows.rows; ++row) {
    std::int64_t open = std::ssize(barred_for);
    for (std::int64_t e = rows.offsets[row]; e < rows.offsets[row + 1] && open > 0; ++e) {
      const std::int32_t col = rows.columns[e];
      if (is_dense[col] != 0) continue;
      for (std::int64_t f = columns.offsets[col]; columns.columns[f] < row; ++f) {
        if (std::exchange(barred_for[colours[columns.columns[f]]], row) != row) --open;
      }
    }
    const auto first = std::ranges::find_if(barred_for, [&](auto last) { return last != row; });
    colours[row] = static_cast<std::int32_t>(first - barred_for.begin());
    if (first == barred_for.end()) barred_for.push_back(row);
  }
  return colours;
}

}  // namespace

Colouring colour_jacobian(const Pattern& pattern) {
  const std::int64_t n = pattern.rows();
  const CsrView rows = pattern.view();
  const CsrView columns = pattern.transposed().view();
  const std::int64_t longest = longest_coloured_column(columns);
  HostVector<std::uint8_t> is_dense(n);
  for (std::int64_t col = 0; col < n; ++col) {
    is_dense[col] = columns.offsets[col + 1] - columns.offsets[col] > longest ? 1 : 0;
  }
  const HostVector<std::int32_t> colours = greedy_colours(rows, columns, is_dense);
  std::vector<HostVector<std::int32_t>> members(std::ranges::max(colours) + 1);
  for (std::int32_t row = 0; row < n; ++row) members[colours[row]].push_back(row);

  Colouring result;
  HostVector<std::int64_t> places(pattern.nnz());
  std::int64_t count = 0;
  const auto add_sweep = [&](bool is_forward, const auto& seeds, const auto& reads) {
    result.sweeps.push_back(
        {is_forward, IndexMap::from(seeds, n, true), IndexMap::from(reads, n, true)});
  };
  for (const auto& alike : members) {
    HostVector<std::int32_t> reads;
    for (const std::int32_t row : alike) {
      for (std::int64_t e = rows.offsets[row]; e < rows.offsets[row + 1]; ++e) {
        if (is_dense[rows.columns[e]] != 0) continue;
        reads.push_back(rows.columns[e]);
        places[e] = count++;
      }
    }
    add_sweep(false, alike, reads);
  }
  for (std::int32_t col = 0; col < n; ++col) {
    if (is_dense[col] == 0) continue;
    const std::int64_t begin = columns.offsets[col];
    const std::int64_t end = columns.offsets[col + 1];
    for (std::int64_t e = begin; e < end; ++e) places[pattern.transpose_map()[e]] = count++;
    add_sweep(true, std::span(&col, 1), std::span(columns.columns + begin, columns.columns + end));
  }
  result.places = IndexMap::from(places, count, true);
  return result;
}

}  // namespace spgrad::detail
