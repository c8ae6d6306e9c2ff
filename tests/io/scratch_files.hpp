// Writes files in the ways that people save them, and checks what the loaders make of them.
#pragma once

#include <zlib.h>

#include <boost/test/unit_test.hpp>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <optional>
#include <spgrad/spgrad.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "scratch_folder.hpp"

namespace spgrad::io_test {

using boost::test_tools::per_element;

inline std::string replaced(std::string_view text, char old, std::string_view with) {
  std::string result;
  for (const char& c : text) result += c == old ? with : std::string_view(&c, 1);
  return result;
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

inline std::string content_of(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

// Checks that loading fails with a message that names the op, the file, the line (unless that is
// 0) and the cause.
inline void check_refused(const fs::path& path, int line, std::string_view cause,
                          std::optional<DType> dtype = {}, const FileLimits& limits = {}) {
  std::string message = "no error";
  try {
    load_csr(path, dtype, limits);
  } catch (const FileError& error) {
    message = error.what();
  }
  const std::string place = line == 0 ? "" : ", line " + std::to_string(line);
  const bool right = message.starts_with("load_csr: '" + path.string() + "'" + place + ": ") &&
                     message.find(cause) != std::string::npos;
  BOOST_CHECK_MESSAGE(right, "wanted line " << line << " and \"" << cause << "\": " << message);
}

class Scratch : public ScratchFolder {
 public:
  fs::path file(std::string_view content) const {
    fs::path path = folder() / "matrix";
    std::ofstream(path, std::ios::binary) << content;
    return path;
  }

  // Checks all three loaders against the elements in row-major order.
  template <class T = double>
  void reads(std::string_view content, const std::vector<T>& expected,
             std::optional<DType> dtype = {}) const {
    const fs::path path = file(content);
    BOOST_TEST_INFO_SCOPE(content.substr(0, 200));
    for (const Tensor& matrix : {load_dense(path, dtype), load_csr(path, dtype).to_dense(),
                                 load_coo(path, dtype).to_dense()}) {
      BOOST_TEST(matrix.dtype() == dtype.value_or(dtype_of<T>()));
      BOOST_TEST(matrix.is_contiguous());
      BOOST_TEST(matrix.to_vector<T>() == expected, per_element());
    }
  }

  void refuses(std::string_view content, int line, std::string_view cause,
               std::optional<DType> dtype = {}, const FileLimits& limits = {}) const {
    check_refused(file(content), line, cause, dtype, limits);
  }
};

}  // namespace spgrad::io_test
