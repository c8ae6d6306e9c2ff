// Fuzzes NumPy's .npy.
#include <cstdint>

#include "fuzzer.hpp"
#include "loaders.hpp"
#include "npy_seed.hpp"

namespace spgrad::fuzz {

std::vector<std::string> seeds() {
  const std::string plain = npy_seed<double>("<f8", "2, 2", {1, 0, -2.5, 1e300});
  const std::string header = plain.substr(0, plain.find('\n') + 1);
  return {
      plain,
      framed_npy(plain),
      io_test::gzipped(framed_npy(plain)),
      "\x93NUMPY" + io_test::u16(3) + io_test::u32(header.size()) + plain,
      npy_seed<float>("<f4", "2, 3", {1, 2, 0, 4, 5, 6}, "True"),
      npy_seed<float>("<c8", "1, 2, 1", {1, 0, 3, 4}, "True"),
      npy_seed<double>(">c16", "", {1, 2}),
      npy_seed<std::uint16_t>("<f2", "2, 1", {0x3c00, 0x7c00}),
      npy_seed<std::int16_t>(">i2", "3,", {1, -2, 3}),
      npy_seed<std::int32_t>("<i4", "0, 5", {}),
      npy_seed<std::uint64_t>("<u8", "1, 2", {0, INT64_MAX}),
      npy_seed<std::uint8_t>("|b1", "2, 2", {1, 0, 0, 1}),
  };
}

bool accepts(std::string_view input) { return loads(framed_npy(input)); }

}  // namespace spgrad::fuzz
