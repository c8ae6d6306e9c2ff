// libFuzzer's entry points.
#include "fuzzer.hpp"

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <span>

namespace spgrad::fuzz {
namespace {

void plant_seeds(const std::filesystem::path& corpus) {
  int number = 0;
  for (const std::string& seed : seeds()) {
    const std::string name = "seed-" + std::to_string(number++);
    std::ofstream(corpus / name, std::ios::binary) << seed;
    require(accepts(seed), name + " is accepted");
  }
}

}  // namespace

void require(bool kept, std::string_view promise) {
  if (kept) return;
  std::cerr << "Broken promise: " << promise << '\n';
  std::abort();
}

void require_wording(const Error& error, std::string_view op) {
  const std::string message = error.what();
  require(message.starts_with(std::string(op) + ": "), "the error names the op: " + message);
  require(message.find("; ") != std::string::npos, "the error gives a remedy: " + message);
  require(message.size() < 2000, "the error quotes only a part of the input");
}

}  // namespace spgrad::fuzz

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  // Threads would make the coverage differ between runs of one seed.
  spgrad::set_num_threads(1);
  for (const char* argument : std::span(*arguments, *count)) {
    if (std::filesystem::is_directory(argument)) spgrad::fuzz::plant_seeds(argument);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  spgrad::fuzz::accepts({reinterpret_cast<const char*>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
