#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace spgrad::bench {

using Fingerprint = std::array<std::uint64_t, 4>;

// A hash that keeps up with the memory. Each step is invertible, so a change to any one word
// changes the result.
inline Fingerprint fingerprint(std::span<const std::byte> bytes) {
  Fingerprint lanes{bytes.size(), 1, 2, 3};
  const auto absorb = [&lanes](const std::byte* block, std::size_t size) {
    Fingerprint words{};
    std::memcpy(words.data(), block, size);
    for (std::size_t i = 0; i < lanes.size(); ++i) {
      lanes[i] = std::rotl((lanes[i] ^ words[i]) * 0x9e3779b97f4a7c15U, 29);
    }
  };
  std::size_t done = 0;
  for (; done + sizeof(lanes) <= bytes.size(); done += sizeof(lanes)) {
    absorb(&bytes[done], sizeof(lanes));
  }
  if (done < bytes.size()) absorb(&bytes[done], bytes.size() - done);
  return lanes;
}

}  // namespace spgrad::bench
