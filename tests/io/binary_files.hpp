// Builds binary files byte by byte, so that tests can make the ones that no library would write.
#pragma once

#include <zlib.h>

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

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

inline std::string general(std::string_view body) {
  return "%%MatrixMarket matrix coordinate real general\n" + std::string(body);
}

// ASCII text as UTF-16 or UTF-32, with its byte-order mark.
inline std::string widened(std::string_view text, std::size_t width, bool big_endian) {
  const std::string padding(width - 1, '\0');
  std::string wide = big_endian ? padding.substr(1) + "\xfe\xff" : "\xff\xfe" + padding.substr(1);
  for (const char c : text) wide += big_endian ? padding + c : c + padding;
  return wide;
}

inline std::string gzipped(std::string text) {
  z_stream stream{};
  deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(text.data());
  stream.avail_in = static_cast<uInt>(text.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

inline std::string content_of(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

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

struct ZipMember {
  std::string name;
  std::string stored;
  std::size_t method;
  std::size_t crc;
  std::size_t size;  // once inflated, as the archive claims it
};

inline std::string zip_of(const std::vector<ZipMember>& members) {
  std::string body, directory;
  for (const auto& [name, stored, method, crc, size] : members) {
    const std::string fields = u16(20) + u16(0) + u16(method) + u32(0) + u32(crc) +
                               u32(stored.size()) + u32(size) + u16(name.size()) + u16(0);
    directory.append("PK\x01\x02" + u16(20)).append(fields).append(10, '\0');
    directory.append(u32(body.size())).append(name);
    body.append("PK\x03\x04").append(fields).append(name).append(stored);
  }
  return body + directory + "PK\x05\x06" + u32(0) + u16(members.size()) + u16(members.size()) +
         u32(directory.size()) + u32(body.size()) + u16(0);
}

inline std::size_t crc_of(const std::string& data) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(data.data()), data.size());
}

inline ZipMember deflated(const std::string& name, const std::string& data) {
  constexpr std::size_t gzip_header = 10, gzip_trailer = 8;
  const std::string packed = gzipped(data);
  return {name, packed.substr(gzip_header, packed.size() - gzip_header - gzip_trailer), Z_DEFLATED,
          crc_of(data), data.size()};
}

using Members = std::vector<std::pair<std::string, std::string>>;

// A zip archive of uncompressed members.
inline std::string zipped(const Members& members) {
  std::vector<ZipMember> stored;
  stored.reserve(members.size());
  for (const auto& [name, data] : members) {
    stored.push_back({name, data, 0, crc_of(data), data.size()});
  }
  return zip_of(stored);
}

inline constexpr std::size_t tar_block = 512;

// A header and its data. `type` is '0' for a file, '2' for a symbolic link and '5' for a folder.
inline std::string tar_member(const std::string& path, const std::string& data, char type = '0',
                              std::string_view magic = "ustar  ") {
  std::string member(tar_block, '\0');
  const auto put = [&](std::size_t at, std::string_view field) {
    member.replace(at, field.size(), field);
  };
  const auto octal = [](std::size_t value, std::size_t width) {
    std::string digits(width, '0');
    for (; value > 0; value /= 8) digits[--width] = static_cast<char>('0' + value % 8);
    return digits;
  };
  put(0, path.substr(0, 100));
  put(100, "0000644");
  put(124, octal(data.size(), 11));
  put(148, std::string(8, ' ') + type + (type == '2' ? "elsewhere" : ""));
  put(257, magic);
  std::size_t checksum = 0;
  for (const char byte : member) checksum += static_cast<unsigned char>(byte);
  put(148, octal(checksum, 6) + '\0');
  return member + data + std::string((tar_block - data.size() % tar_block) % tar_block, '\0');
}

inline std::string tar_end() { return std::string(2 * tar_block, '\0'); }

inline std::string tarred(const Members& members) {
  std::string archive;
  for (const auto& [path, data] : members) {
    archive += tar_member(path, data, path.ends_with('/') ? '5' : '0');
  }
  return archive + tar_end();
}

// [[5, _, 6], [_, 7, _]] as CSR, with `changes` made. An empty one removes its array.
inline Members csr_arrays(const Members& changes, const std::string& prefix = "") {
  Members arrays{{"format", npy("|S3", "", "csr")},
                 {"shape", npy_ints({2, 3})},
                 {"data", npy_ints({5, 6, 7})},
                 {"indices", npy_ints({0, 2, 1})},
                 {"indptr", npy_ints({0, 2, 3})}};
  for (const auto& change : changes) {
    std::erase_if(arrays, [&](const auto& array) { return array.first == change.first; });
    if (!change.second.empty()) arrays.push_back(change);
  }
  for (auto& array : arrays) array.first = prefix + array.first + ".npy";
  return arrays;
}

inline std::string csr_with(const Members& changes) { return zipped(csr_arrays(changes)); }

inline std::string record(const std::string& name, const std::string& shape,
                          const std::string& offsets, const std::string& dtype = "F32") {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":[)" + shape +
         R"(],"data_offsets":[)" + offsets + "]}";
}

struct StateArray {
  std::string name, dtype, shape, data;
};

// A file as docs/files.md lays out a state, with sound checksums whatever else is in it.
inline std::string state_file(const std::string& metadata, const std::vector<StateArray>& arrays) {
  const auto checksum = [](const std::string& data) {
    std::string digits(8, '0');
    for (std::size_t i = 8, crc = crc_of(data); i-- > 0; crc /= 16)
      digits[i] = "0123456789abcdef"[crc % 16];
    return digits;
  };
  std::string checksums, records, data;
  for (const StateArray& array : arrays) {
    const std::string begin = std::to_string(data.size()) + ',';
    data += array.data;
    checksums += R"(,"spgrad.crc32.)" + array.name + R"(":")" + checksum(array.data) + '"';
    records +=
        ',' + record(array.name, array.shape, begin + std::to_string(data.size()), array.dtype);
  }
  const std::string rest = "\"," + metadata + checksums + '}' + records + '}';
  return safetensors(R"({"__metadata__":{"spgrad.checksum":")" + checksum(rest) + rest, data);
}

}  // namespace spgrad::io_test
