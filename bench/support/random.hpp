#pragma once

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

namespace spgrad::bench {

// SplitMix64. Unlike the standard distributions, it gives the same workloads with every compiler.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  // In [0, bound).
  std::int32_t below(std::int32_t bound) { return static_cast<std::int32_t>(unit() * bound); }
  // In [0, 1).
  double unit() { return static_cast<double>(next() >> 11U) * 0x1p-53; }
  // In [-1, 1).
  double value() { return 2 * unit() - 1; }

  std::vector<std::int32_t> permutation(std::int32_t size) {
    std::vector<std::int32_t> order(static_cast<std::size_t>(size));
    std::iota(order.begin(), order.end(), 0);
    for (std::int32_t i = size - 1; i > 0; --i) std::swap(order[i], order[below(i + 1)]);
    return order;
  }

 private:
  std::uint64_t next() {
    std::uint64_t bits = state_ += 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31U);
  }

  std::uint64_t state_;
};

}  // namespace spgrad::bench
