// Builds binary files byte by byte, so that tests can make the ones that no library would write.
#pragma once

#include <zlib.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "scratch_files.hpp"

namespace spgrad::io_test {

template <class T>
std::string bytes(const std::vector<T>& values) {
  const auto* begin = reinterpret_cast<const char*>(values.data());
  return {begin, begin + values.size() * sizeof(T)};
}

inline std::string u16(std::size_t value) {
  return bytes<std::uint16_t>({static_cast<std::uint16_t>(value)});
}

inline std::string u32(std::size_t value) { return u16(value) + u16(value >> 16); }

inline std::string npy_with_dict(const std::string& dict, const std::string& data) {
  return "\x93NUMPY" + u16(1) + u16(dict.size()) + dict + data;
}

inline std::string npy(const std::string& descr, const std::string& shape,
                       const std::string& data) {
  return npy_with_dict(
      "{'descr': '" + descr + "', 'fortran_order': False, 'shape': (" + shape + "), }\n", data);
}

inline std::string npy_ints(const std::vector<std::int64_t>& values) {
  return npy("<i8", std::to_string(values.size()) + ",", bytes(values));
}

inline std::string safetensors(const std::string& json, const std::string& data) {
  return u32(json.size()) + u32(0) + json + data;
}

using Members = std::vector<std::pair<std::string, std::string>>;

// A zip archive of uncompressed members.
inline std::string zipped(const Members& members) {
  std::string body, directory;
  for (const auto& [name, data] : members) {
    const auto crc = crc32_z(0, reinterpret_cast<const Bytef*>(data.data()), data.size());
    const std::string fields = u16(20) + std::string(8, '\0') + u32(crc) + u32(data.size()) +
                               u32(data.size()) + u16(name.size()) + u16(0);
    directory.append("PK\x01\x02" + u16(20)).append(fields).append(10, '\0');
    directory.append(u32(body.size())).append(name);
    body.append("PK\x03\x04").append(fields).append(name).append(data);
  }
  return body + directory + "PK\x05\x06" + u32(0) + u16(members.size()) + u16(members.size()) +
         u32(directory.size()) + u32(body.size()) + u16(0);
}

}  // namespace spgrad::io_test
