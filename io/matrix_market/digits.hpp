// The arithmetic of reading numbers quickly. Reading a file is mostly this.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

namespace spgrad::detail::io {

struct Digits {
  std::uint64_t value;
  int count;
};

// The digits that the 8 bytes at `text` start with, read as one machine word. A loop would
// mispredict its end whenever a number's length differs from the last one's.
inline Digits leading_digits(const char* text) {
  constexpr std::uint64_t each_byte = 0x0101010101010101;
  std::uint64_t bytes = 0;
  std::memcpy(&bytes, text, 8);
  if constexpr (std::endian::native == std::endian::big) bytes = __builtin_bswap64(bytes);
  bytes ^= '0' * each_byte;
  const std::uint64_t above_nine = (bytes | (bytes + (0x80 - 10) * each_byte)) & 0x80 * each_byte;
  const int count = std::countr_zero(above_nine) / 8;
  if (count == 0) return {0, 0};
  // The digits go last, after zeros. Then neighbours merge: into 2, 4 and 8 digits.
  bytes <<= 64 - 8 * count;
  bytes = (bytes * 10 + (bytes >> 8)) & 0x00ff00ff00ff00ff;
  bytes = (bytes * 100 + (bytes >> 16)) & 0x0000ffff0000ffff;
  return {(bytes * 10000 + (bytes >> 32)) & 0xffffffff, count};
}

// Multiplies by a power of ten in integers, after Eisel and Lemire, but with one product alone.
class PowersOfTen {
 public:
  constexpr PowersOfTen() {
    for (const int step : {1, -1}) {
      Wide bits = Wide{1} << 123;
      int exponent = -123;
      for (int power = 0; power * step <= reach; power += step) {
        table_[reach + power] = {static_cast<std::uint64_t>(bits >> 60), exponent + 60};
        bits = step > 0 ? bits * 10 : bits * 16 / 10;
        if (step < 0) exponent -= 4;
        for (; bits >> 124 != 0; bits >>= 1) ++exponent;
      }
    }
  }

  // Gives the bits of the double nearest to digits × 10^power. False if it can't be sure of them.
  bool scale(std::uint64_t digits, std::int64_t power, std::uint64_t& result) const {
    result = 0;
    if (digits == 0) return true;
    if (power < -reach || power > reach) return false;
    const Power& factor = table_[reach + power];
    const int zeros = std::countl_zero(digits);
    // Factor and product are both cut short, so the true product is above this by less than 3.
    const auto product = static_cast<std::uint64_t>(Wide{digits << zeros} * factor.bits >> 64);
    const int spare = 10 + static_cast<int>(product >> 63);  // bits beyond a double's 53
    const std::uint64_t half = std::uint64_t{1} << (spare - 1);
    const std::uint64_t rest = product & (2 * half - 1);
    if (half - rest < 3) return false;
    // The leading bit of the significand adds 1 to the exponent, as does a carry out of it.
    const std::int64_t biased = factor.exponent + 64 - zeros + spare + 52 + 1023;
    result =
        (static_cast<std::uint64_t>(biased - 1) << 52) + (product >> spare) + (rest > half ? 1 : 0);
    return true;
  }

 private:
  using Wide = __uint128_t;

  // bits × 2^exponent, rounded down, with the top bit set.
  struct Power {
    std::uint64_t bits;
    int exponent;
  };

  static constexpr int reach = 128;  // no result overflows or is subnormal

  std::array<Power, 2 * reach + 1> table_{};
};

inline constexpr PowersOfTen powers_of_ten;

}  // namespace spgrad::detail::io
