#include "solvers/direct/symbolic/stages.hpp"

#include <algorithm>

#include "src/core/parallel.hpp"

namespace spgrad::detail {
namespace {

// Small blocks share a stage of about this many rows, which spreads a factorisation's fixed costs.
constexpr std::int32_t stage_rows = 256;
constexpr double nearly_all = 0.95;

// For each column, its stage. An unknown depends on the columns of its row, and Tarjan's search
// finds each strongly connected component after all that it depends on.
template <class SourceOf>
IndexVector assign_stages(const CsrView& a, const SourceOf& source_of) {
  struct Visit {
    std::int32_t col;
    std::int32_t lowest;  // the lowest place among the waiting that it reaches
    std::int64_t next_entry;
  };
  IndexVector stages(a.rows, -1);
  IndexVector places(a.rows, -1);
  IndexVector waiting;
  HostVector<Visit> path;
  std::int32_t stage = 0;
  std::int64_t filled = 0;
  const auto enter = [&](std::int32_t col) {
    places[col] = static_cast<std::int32_t>(waiting.size());
    waiting.push_back(col);
    path.push_back({col, places[col], a.offsets[source_of(col)]});
  };
  const auto take_component = [&](std::int32_t first) {
    const std::int64_t size = std::ssize(waiting) - first;
    if (filled > 0 && filled + size > stage_rows) {
      ++stage;
      filled = 0;
    }
    filled += size;
    for (const std::int32_t col : std::span(waiting).subspan(first)) stages[col] = stage;
    waiting.resize(first);
  };

  for (std::int32_t start = 0; start < a.rows; ++start) {
    if (places[start] < 0) enter(start);
    while (!path.empty()) {
      Visit& visit = path.back();
      if (visit.next_entry < a.offsets[source_of(visit.col) + 1]) {
        const std::int32_t col = a.columns[visit.next_entry++];
        if (places[col] < 0) {
          enter(col);
        } else if (stages[col] < 0) {
          visit.lowest = std::min(visit.lowest, places[col]);
        }
        continue;
      }
      const Visit done = visit;
      path.pop_back();
      if (done.lowest == places[done.col]) {
        take_component(done.lowest);
      } else {
        path.back().lowest = std::min(path.back().lowest, done.lowest);
      }
    }
  }
  return stages;
}

}  // namespace

std::vector<Stage> find_stages(const CsrView& a, std::span<const std::int32_t> row_sources,
                               FunctionRef<void(double)> check_size) {
  const auto source_of = [&](std::int32_t col) {
    return row_sources.empty() ? col : row_sources[col];
  };
  const IndexVector stage_of = assign_stages(a, source_of);
  std::vector<Stage> stages(std::ranges::max(stage_of) + 1);
  IndexVector local_cols(a.rows);
  for (std::int32_t col = 0; col < a.rows; ++col) {
    Stage& stage = stages[stage_of[col]];
    local_cols[col] = static_cast<std::int32_t>(stage.cols.size());
    stage.cols.push_back(col);
    stage.rows.push_back(source_of(col));
    if (static_cast<double>(stage.cols.size()) > nearly_all * static_cast<double>(a.rows))
      return {};
  }

  const auto analyse = [&](std::int32_t index) {
    Stage& stage = stages[index];
    HostVector<std::int64_t> offsets{0};
    IndexVector columns;
    stage.coupling_starts.push_back(0);
    for (const std::int32_t row : stage.rows) {
      for (auto e = static_cast<std::int32_t>(a.offsets[row]); e < a.offsets[row + 1]; ++e) {
        const bool is_within = stage_of[a.columns[e]] == index;
        (is_within ? stage.entries : stage.couplings).push_back(e);
        if (is_within) columns.push_back(local_cols[a.columns[e]]);
      }
      offsets.push_back(std::ssize(columns));
      stage.coupling_starts.push_back(static_cast<std::int32_t>(stage.couplings.size()));
    }
    const std::int64_t n = std::ssize(stage.rows);
    const CsrView block{n, n, offsets.back(), offsets.data(), columns.data(), nullptr};
    stage.analysis = std::make_shared<Analysis>(block, std::span<const std::int32_t>(), check_size);
  };
  parallel_for(std::ssize(stages), 500.0 * stage_rows, [&](std::int64_t begin, std::int64_t end) {
    for (auto index = static_cast<std::int32_t>(begin); index < end; ++index) analyse(index);
  });
  return stages;
}

}  // namespace spgrad::detail
