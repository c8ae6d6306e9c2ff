// What the pages' settings share.
#pragma once

#include <boost/test/unit_test.hpp>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <spgrad/spgrad.hpp>
#include <sstream>
#include <string>
#include <vector>

#include "io/scratch_folder.hpp"
#include "support/checks.hpp"

namespace spgrad::test {

/// A fixture: the test runs in an empty folder.
class InScratchFolder {
 public:
  InScratchFolder() { std::filesystem::current_path(scratch_.folder()); }
  InScratchFolder(const InScratchFolder&) = delete;
  InScratchFolder& operator=(const InScratchFolder&) = delete;
  ~InScratchFolder() { std::filesystem::current_path(previous_); }

 private:
  std::filesystem::path previous_ = std::filesystem::current_path();
  io_test::ScratchFolder scratch_;
};

/// What `call` writes to std::cout.
inline std::string output_of(Call call) {
  struct Capture {
    std::ostringstream text;
    std::streambuf* previous = std::cout.rdbuf(text.rdbuf());
    ~Capture() { std::cout.rdbuf(previous); }
  } capture;
  call();
  return capture.text.str();
}

/// [[2, _, 3], [_, 5, _]]
inline CsrTensor small_matrix() {
  return csr({0, 2, 3}, {0, 2, 1}, tensor<float>({2, 3, 5}), {2, 3});
}

/// Writes model.safetensors, with `small_matrix()` as fc1.weight and [1, -1] as fc1.bias.
inline void write_model() {
  const std::string header =
      R"({"fc1.weight": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]},
          "fc1.bias": {"dtype": "F32", "shape": [2], "data_offsets": [24, 32]}})";
  const std::uint64_t length = header.size();
  const std::vector<float> elements{2, 0, 3, 0, 5, 0, 1, -1};
  std::ofstream file("model.safetensors", std::ios::binary);
  file.write(reinterpret_cast<const char*>(&length), sizeof length) << header;
  file.write(reinterpret_cast<const char*>(elements.data()), 32);
}

}  // namespace spgrad::test
