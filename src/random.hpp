#pragma once

#include <cstdint>

#include "src/numeric.hpp"

namespace spgrad::detail {

// SplitMix64 (Steele, Lea and Flood, 2014). Any draw can be had without those before it, so
// neither threads nor devices change the stream.
class RandomStream {
 public:
  SPGRAD_HOST_DEVICE explicit RandomStream(std::uint64_t seed) : start_(mix(seed)) {}

  // Draw `index`, in [0, 1).
  SPGRAD_HOST_DEVICE double uniform(std::uint64_t index) const {
    const auto bits =
        static_cast<std::int64_t>(mix(start_ + (index + 1) * 0x9e3779b97f4a7c15U) >> 11);
    return static_cast<double>(bits) * 0x1p-53;
  }

 private:
  SPGRAD_HOST_DEVICE static std::uint64_t mix(std::uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
    return x ^ (x >> 31);
  }

  std::uint64_t start_;
};

}  // namespace spgrad::detail
