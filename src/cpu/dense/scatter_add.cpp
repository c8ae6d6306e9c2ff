// Scatters that add at positions that repeat, where plain additions would round too much.
#include <algorithm>
#include <bit>

#include "src/cpu/cpu_kernels.hpp"
#include "src/cpu/staged.hpp"

namespace spgrad::detail::cpu {
namespace {

// Counts in a table that stays in the cache. Positions that share a counter may raise a false
// alarm, which costs only time.
bool may_repeat_often(const IndexMap& map) {
  if (map.size() <= max_short_sum) return false;
  const int bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(map.size() / 128)));
  HostVector<std::int64_t> counts(std::size_t{1} << bits, 0);
  map.visit([&](const auto* positions) {
    for (std::int64_t j = 0; j < map.size(); ++j) {
      ++counts[static_cast<std::uint64_t>(positions[j]) * 0x9e3779b97f4a7c15U >> (64 - bits)];
    }
  });
  return std::ranges::max(counts) > max_short_sum;
}

// See Note [Plans].
struct Repeats final : Plan {
  explicit Repeats(const IndexMap& map) : are_many(may_repeat_often(map)) {}

  bool are_many;
  Lazy<RankedPositions> ranked;
};

Matrices as_row(const Lines& lines) {
  return {lines.data, lines.dtype, 1, 1, lines.outer * lines.length * lines.inner, 0, 0, 1};
}

Lines moved_to(Lines lines, const Matrices& memory) {
  lines.data = memory.data;
  lines.dtype = memory.dtype;
  return lines;
}

void add_in(DType wide, const Lines& out, const Lines& x, const IndexMap& map) {
  const Staged wide_out(as_row(out), wide);
  const Staged wide_x(as_row(x), wide);
  plain_scatter(moved_to(out, wide_out.load()), moved_to(x, wide_x.load()), map, true);
  wide_out.store();
}

}  // namespace

void CpuBackend::scatter(const Lines& out, const Lines& x, const IndexMap& map,
                         bool accumulate) const {
  if (!accumulate || map.injective() || total_dtype(out.dtype) == out.dtype) {
    return plain_scatter(out, x, map, accumulate);
  }
  const auto& repeats = static_cast<const Repeats&>(
      map.plans().cpu.get([&] { return std::make_shared<Repeats>(map); }));
  const DType wide = repeats.are_many ? total_dtype(out.dtype) : math_dtype(out.dtype);
  if (wide == out.dtype) return plain_scatter(out, x, map, true);
  if (!is_hypersparse(map.range(), map.size())) return add_in(wide, out, x, map);

  // Only the lines that are written are converted.
  const auto& [used, ranks] =
      repeats.ranked.get([&] { return std::make_shared<RankedPositions>(rank_positions(map)); });
  const Scratch memory(out.outer * used->size() * out.inner, element_size(out.dtype));
  const Lines written{memory.data(), out.dtype, out.outer, used->size(), out.inner};
  gather(written, out.as_matrices(), *used);
  add_in(wide, written, x, *ranks);
  plain_scatter(out, written, *used, false);
}

}  // namespace spgrad::detail::cpu
