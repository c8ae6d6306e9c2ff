#include "caches.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <fstream>
#include <sstream>
#include <string>
#include <string_view>
#include <thread>

namespace spgrad::bench {
namespace {

// Empty if there is no such cache or field.
std::string cache_field(int index, std::string_view field) {
  std::ifstream file(fmt::format("/sys/devices/system/cpu/cpu0/cache/index{}/{}", index, field));
  std::string word;
  file >> word;
  return word;
}

// The mask is in hexadecimal words, such as "00000003,00000003".
int processors_in(const std::string& mask) {
  std::istringstream words(mask);
  int count = 0;
  for (std::string word; std::getline(words, word, ',');) {
    count += std::popcount(std::stoul(word, nullptr, 16));
  }
  return count;
}

}  // namespace

std::vector<Cache> data_caches() {
  const auto processors = static_cast<int>(std::thread::hardware_concurrency());
  std::vector<Cache> caches;
  for (int index = 0; !cache_field(index, "level").empty(); ++index) {
    const std::string kibibytes = cache_field(index, "size");  // such as "48K"
    if (kibibytes.empty() || cache_field(index, "type") == "Instruction") continue;
    const int sharers = std::max(1, processors_in(cache_field(index, "shared_cpu_map")));
    caches.push_back({std::stoi(cache_field(index, "level")), std::stoll(kibibytes) * 1024,
                      std::max(1, processors / sharers)});
  }
  std::ranges::sort(caches, {}, &Cache::level);
  return caches;
}

}  // namespace spgrad::bench
