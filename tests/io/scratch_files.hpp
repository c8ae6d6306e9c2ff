// Writes files in the ways that people save them, and checks what the loaders make of them.
#pragma once

#include <boost/test/unit_test.hpp>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <optional>
#include <spgrad/spgrad.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "binary_files.hpp"
#include "scratch_folder.hpp"

namespace spgrad::io_test {

using boost::test_tools::per_element;

inline std::string mtx(std::string_view kind, std::string_view body) {
  return "%%MatrixMarket matrix " + std::string(kind) + '\n' + std::string(body);
}

// A 1 x 1 matrix whose entry is on line 3.
inline std::string single(std::string_view value) {
  return general("1 1 1\n1 1 " + std::string(value));
}

inline std::string replaced(std::string_view text, char old, std::string_view with) {
  std::string result;
  for (const char& c : text) result += c == old ? with : std::string_view(&c, 1);
  return result;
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
  fs::path file(std::string_view content, const std::string& name = "matrix") const {
    fs::path path = folder() / name;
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
