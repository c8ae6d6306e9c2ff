#pragma once

#include <cstdint>

#include "src/core/numeric.hpp"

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

// Which elements a dropout keeps. It hashes in 32 bits, which vectorises where 64 would not.
class Dropout {
 public:
  Dropout(double probability, std::uint64_t seed)
      : first_key_(key(seed, 0)),
        second_key_(key(seed, 1)),
        threshold_(static_cast<std::uint32_t>(probability * 0x1p31)),
        scale_(probability < 1 ? 1 / (1 - probability) : 0) {}

  // A dropped element is 0, whatever it was.
  template <class T>
  SPGRAD_HOST_DEVICE T operator()(T x, std::int64_t index) const {
    const auto low = static_cast<std::uint32_t>(index);
    const auto high = static_cast<std::uint32_t>(static_cast<std::uint64_t>(index) >> 32);
    const std::uint32_t draw = mix((mix(low + first_key_) ^ second_key_) + high) >> 1;
    const Math<T> kept = draw >= threshold_ ? widen(x) : Math<T>{};
    if constexpr (is_complex_v<T>) {
      const auto scale = static_cast<decltype(T::re)>(scale_);
      return {kept.re * scale, kept.im * scale};
    } else {
      return narrow<T>(kept * convert<Math<T>>(scale_));
    }
  }

 private:
  static std::uint32_t key(std::uint64_t seed, std::uint64_t index) {
    return static_cast<std::uint32_t>(RandomStream(seed).uniform(index) * 0x1p32);
  }

  // MurmurHash3's finaliser.
  SPGRAD_HOST_DEVICE static std::uint32_t mix(std::uint32_t x) {
    x = (x ^ (x >> 16)) * 0x85ebca6bU;
    x = (x ^ (x >> 13)) * 0xc2b2ae35U;
    return x ^ (x >> 16);
  }

  std::uint32_t first_key_, second_key_, threshold_;
  double scale_;
};

}  // namespace spgrad::detail
