#include "src/cpu/spmm/row_windows.hpp"

#include <algorithm>
#include <array>
#include <numeric>

namespace spgrad::detail::cpu {
namespace {

// Adding a slice's sums to rows that aren't consecutive takes as long as this many steps.
constexpr std::int64_t steps_to_scatter = 4;

// The rows of one slice, each at its next entry.
class Lanes {
 public:
  static constexpr std::int32_t done = INT32_MAX;

  Lanes(const CsrView& pattern, std::int64_t first, std::span<const std::uint8_t> rows) {
    heads_.fill(done);
    for (std::size_t lane = 0; lane < rows.size(); ++lane) {
      next_[lane] = pattern.columns + pattern.offsets[first + rows[lane]];
      ends_[lane] = pattern.columns + pattern.offsets[first + rows[lane] + 1];
      if (next_[lane] < ends_[lane]) heads_[lane] = *next_[lane];
    }
    least_ = std::ranges::min(heads_);
  }

  std::int32_t least_column() const { return least_; }

  // Each lane takes its entry if that is in the window. It can't be foreseen which do, so this
  // selects by arithmetic.
  void take(std::int32_t start, std::int32_t span, std::int8_t* picks, std::size_t height) {
    std::int32_t least = done;
    for (std::size_t lane = 0; lane < height; ++lane) {
      const std::int32_t place = heads_[lane] - start;
      const int takes = place < span ? 1 : 0;
      picks[lane] = static_cast<std::int8_t>(place | (takes - 1));
      next_[lane] += takes;
      heads_[lane] = *(next_[lane] < ends_[lane] ? next_[lane] : &done);
      least = std::min(least, heads_[lane]);
    }
    least_ = least;
  }

 private:
  std::array<const std::int32_t*, WindowSlice::max_height> next_{}, ends_{};
  std::array<std::int32_t, WindowSlice::max_height> heads_{};
  std::int32_t least_;
};

// Each window starts at the least column that is left. Returns the cost in steps. It gives up, with
// a cost above `max_steps`, once it falls well behind the pace that would reach that.
std::int64_t plan_in_order(WindowSteps& steps, const CsrView& pattern, std::int64_t first,
                           std::span<const std::uint8_t> order, std::size_t height,
                           std::int64_t max_steps) {
  const auto span = static_cast<std::int32_t>(2 * height);
  const bool is_consecutive = std::ranges::is_sorted(order);
  const std::int64_t* offsets = pattern.offsets + first;
  const std::int64_t entries = offsets[order.size()] - offsets[0];
  steps.starts.resize(max_steps);
  steps.picks.resize(max_steps * height);
  std::int64_t cost = 0;
  std::int64_t step = 0;
  std::int64_t reached = 0;  // entries
  for (std::size_t top = 0; top < order.size(); top += height) {
    const auto rows = order.subspan(top, std::min(height, order.size() - top));
    for (const std::uint8_t row : rows) reached += offsets[row + 1] - offsets[row];
    const std::int64_t allowed = std::min(max_steps, max_steps / 8 + max_steps * reached / entries);
    WindowSlice slice{0, is_consecutive, {}};
    std::ranges::copy(rows, slice.rows.begin());
    Lanes lanes(pattern, first, rows);
    for (std::int64_t taken = 0; lanes.least_column() != Lanes::done; ++taken, ++step) {
      if (taken % max_short_sum == 0) {  // see Note [Long sums]
        steps.slices.push_back(slice);
        cost += is_consecutive ? 1 : steps_to_scatter;
      }
      if (++cost > allowed) return max_steps + 1;
      ++steps.slices.back().steps;
      steps.starts[step] =
          std::min(lanes.least_column(), static_cast<std::int32_t>(pattern.cols - span));
      lanes.take(steps.starts[step], span, &steps.picks[step * height], height);
    }
  }
  steps.starts.resize(step);
  steps.picks.resize(step * height);
  return cost;
}

}  // namespace

bool plan_windows(WindowSteps& steps, const CsrView& pattern, std::int64_t first, std::int64_t end,
                  std::int64_t lanes, std::int64_t max_steps) {
  // A lane that is done must never look as if it were in a window.
  if (pattern.cols < 2 * lanes || pattern.cols == Lanes::done || max_steps == 0) return false;
  std::array<std::uint8_t, UINT8_MAX + 1> rows{};
  const std::span order(rows.data(), end - first);
  std::iota(order.begin(), order.end(), std::uint8_t{0});
  steps = {};
  const std::int64_t cost = plan_in_order(steps, pattern, first, order, lanes, max_steps);

  const auto length = [&](std::uint8_t row) {
    return pattern.offsets[first + row + 1] - pattern.offsets[first + row];
  };
  std::ranges::sort(order, {}, [&](std::uint8_t row) { return std::pair(-length(row), row); });
  const std::int64_t to_beat = std::min(cost - 1, max_steps);
  // No slice takes fewer steps than its longest row, and few take no more.
  std::int64_t least = 0;
  for (std::size_t top = 0; top < order.size(); top += lanes) {
    least += length(order[top]) + steps_to_scatter;
  }
  WindowSteps sorted;
  if (9 * least > 8 * to_beat ||
      plan_in_order(sorted, pattern, first, order, lanes, to_beat) > to_beat) {
    return cost <= max_steps;
  }
  steps = std::move(sorted);
  return true;
}

}  // namespace spgrad::detail::cpu
