#include "solvers/shared_systems.hpp"

#include <algorithm>
#include <cstring>

#include "src/core/fork.hpp"

namespace spgrad::detail {
namespace {

struct LiveSystems final : Plan {
  struct Entry {
    std::weak_ptr<const System> system;
    Method method{};
    std::optional<double> tolerance;
  };
  // The last used come first. A step of a scheme seldom has more matrices on one pattern.
  using Entries = std::array<Entry, 8>;
  mutable Entries entries;  // under a GlobalLock
};

bool have_same_bits(const Snapshot& a, const Snapshot& b) {
  if (a.values.shape() != b.values.shape() || a.values.dtype() != b.values.dtype() ||
      a.values.device() != b.values.device()) {
    return false;
  }
  const Column first = column_of(a.wide_values);
  return std::memcmp(first.data(), column_of(b.wide_values).data(), first.size_bytes()) == 0;
}

}  // namespace

std::shared_ptr<const System> shared_system(const Snapshot& matrices, const SolveOptions& options,
                                            FunctionRef<std::shared_ptr<const System>()> make) {
  if (!matrices.has_data() || matrices.values.numel() == 0) return make();
  const auto& live = static_cast<const LiveSystems&>(matrices.pattern->analyses().live_systems.get(
      [] { return std::make_shared<LiveSystems>(); }));
  const LiveSystems::Entries known = [&] {
    const GlobalLock<LiveSystems> lock;
    return live.entries;
  }();
  std::shared_ptr<const System> system;
  const bool is_known = std::ranges::any_of(known, [&](const LiveSystems::Entry& entry) {
    if (entry.method != options.method || entry.tolerance != options.tolerance) return false;
    system = entry.system.lock();
    return system && have_same_bits(system->matrices(), matrices);
  });
  if (!is_known) {
    system.reset();
    system = make();
  }

  const GlobalLock<LiveSystems> lock;
  auto& entries = live.entries;
  auto place = std::ranges::find_if(entries, [&](const LiveSystems::Entry& entry) {
    return !entry.system.owner_before(system) && !system.owner_before(entry.system);
  });
  if (place == entries.end()) {
    place = std::find_if(entries.begin(), entries.end() - 1,
                         [](const auto& entry) { return entry.system.expired(); });
  }
  *place = {system, options.method, options.tolerance};
  std::rotate(entries.begin(), place, place + 1);
  return system;
}

}  // namespace spgrad::detail
