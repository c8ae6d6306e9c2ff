#include "solvers/direct/cached_analyses.hpp"

#include <algorithm>

#include "solvers/kept_plan.hpp"
#include "src/core/fork.hpp"

namespace spgrad::detail {
namespace {

struct MatchedStructure {
  IndexVector row_sources;
  Structure structure;
};

struct LastMatching {
  mutable std::shared_ptr<const MatchedStructure> last;  // under a GlobalLock
};

// Null if there is little to gain.
std::shared_ptr<const std::vector<Stage>> stages_of(const Pattern& pattern,
                                                    std::span<const std::int32_t> row_sources,
                                                    FunctionRef<void(double)> check_size) {
  std::vector<Stage> stages = find_stages(pattern.view(), row_sources, check_size);
  return stages.empty() ? nullptr : std::make_shared<const std::vector<Stage>>(std::move(stages));
}

double symmetry_share(const Pattern& pattern) {
  return kept_in(pattern.analyses().symmetry, [&] { return structural_symmetry(pattern.view()); });
}

}  // namespace

bool has_symmetric_pattern(const Pattern& pattern) { return symmetry_share(pattern) >= 0.9; }

Structure whole_structure(const Pattern& pattern, FunctionRef<void(double)> check_size) {
  return {kept_in(pattern.analyses().fronts,
                  [&] {
                    return std::make_shared<const Analysis>(
                        pattern.view(), std::span<const std::int32_t>(), check_size);
                  }),
          nullptr};
}

Structure reduced_structure(const Pattern& pattern, const IndexVector& row_sources,
                            FunctionRef<void(double)> check_size) {
  // This also refuses more entries than the stages can count.
  const bool is_symmetric = has_symmetric_pattern(pattern);
  if (std::ranges::is_sorted(row_sources)) {
    if (is_symmetric) return whole_structure(pattern, check_size);
    const auto& stages =
        kept_in(pattern.analyses().stages, [&] { return stages_of(pattern, {}, check_size); });
    return stages ? Structure{nullptr, stages} : whole_structure(pattern, check_size);
  }

  const LastMatching& kept =
      kept_in(pattern.analyses().matched_stages, [] { return LastMatching{}; });
  auto last = [&] {
    const GlobalLock<LastMatching> lock;
    return kept.last;
  }();
  if (last && last->row_sources == row_sources) return last->structure;
  Structure structure{nullptr, stages_of(pattern, row_sources, check_size)};
  if (!structure.stages)
    structure.whole = std::make_shared<Analysis>(pattern.view(), row_sources, check_size);
  last = std::make_shared<MatchedStructure>(MatchedStructure{row_sources, structure});
  const GlobalLock<LastMatching> lock;
  kept.last.swap(last);  // the old one is freed after the lock
  return structure;
}

}  // namespace spgrad::detail
