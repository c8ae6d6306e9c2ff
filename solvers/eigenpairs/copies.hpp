// Which computed eigenvalues are copies of a repeated one. Noise is a bound for the worst case. In
// an ill-conditioned problem it spans eigenvalues that are well resolved, so copies must also form
// a tight cluster.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "solvers/eigenpairs/eigenpair.hpp"

namespace spgrad::detail::spectral {

class CopyMerger {
 public:
  // `left_out` estimates the nearest other eigenvalues. It is called once, and only if they matter.
  CopyMerger(std::span<Eigenpair> pairs, std::function<std::vector<double>()> left_out)
      : pairs_(pairs), estimate_left_out_(std::move(left_out)) {}

  // Sorts the pairs by value, and gives copies one value, so that a symmetric function of them has
  // the same slope in each.
  void run() {
    std::ranges::sort(pairs_, {},
                      [](const Eigenpair& pair) { return std::pair(pair.value, pair.column); });
    for (std::size_t begin = 0, end = 1; begin < pairs_.size(); begin = end++) {
      while (end < pairs_.size() && gap_before(end) <= pairs_[end - 1].noise + pairs_[end].noise)
        ++end;
      merge_within(begin, end);
    }
  }

 private:
  static constexpr double infinity = std::numeric_limits<double>::infinity();
  // A tight cluster's spread is within one of these shares. Only the gap can tell of zeros.
  static constexpr double share_of_value = 0x1p-30;
  static constexpr double share_of_gap = 0x1p-10;

  // Pairs [begin, end) are copies, or else they part at their widest gap.
  void merge_within(std::size_t begin, std::size_t end) {
    std::vector<std::pair<std::size_t, std::size_t>> open{{begin, end}};
    while (!open.empty()) {
      const auto [first, last] = open.back();
      open.pop_back();
      if (pairs_[first].value == pairs_[last - 1].value || try_merge(first, last)) continue;
      std::size_t widest = first + 1;
      for (std::size_t i = widest; i < last; ++i) {
        if (gap_before(i) > gap_before(widest)) widest = i;
      }
      open.emplace_back(first, widest);
      open.emplace_back(widest, last);
    }
  }

  double gap_before(std::size_t i) const {
    return i == 0 || i == pairs_.size() ? infinity : pairs_[i].value - pairs_[i - 1].value;
  }

  bool try_merge(std::size_t begin, std::size_t end) {
    const std::span<Eigenpair> cluster = pairs_.subspan(begin, end - begin);
    double low = -infinity;
    double high = infinity;
    double noise = 0;
    for (const Eigenpair& pair : cluster) {
      low = std::max(low, pair.value - pair.noise);
      high = std::min(high, pair.value + pair.noise);
      noise = std::max(noise, pair.noise);
    }
    if (low > high) return false;  // no one value is within the noise of them all
    const double middle = std::clamp(cluster[cluster.size() / 2].value, low, high);
    const double spread = cluster.back().value - cluster.front().value;
    if (spread > share_of_value * std::abs(middle)) {
      const double least_gap = spread / share_of_gap;
      if (std::min(gap_before(begin), gap_before(end)) < least_gap) return false;
      if ((begin == 0 || end == pairs_.size()) && has_left_out(middle, noise, least_gap))
        return false;
    }
    for (Eigenpair& pair : cluster) pair.value = middle;
    return true;
  }

  // Whether one lies between these distances from the value. A nearer one may be a further copy.
  bool has_left_out(double value, double nearest, double furthest) {
    if (furthest <= nearest) return false;
    if (estimate_left_out_) left_out_ = std::exchange(estimate_left_out_, nullptr)();
    return std::ranges::any_of(left_out_, [&](double other) {
      return std::abs(other - value) > nearest && std::abs(other - value) < furthest;
    });
  }

  std::span<Eigenpair> pairs_;
  std::function<std::vector<double>()> estimate_left_out_;
  std::vector<double> left_out_;
};

}  // namespace spgrad::detail::spectral
