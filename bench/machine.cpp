#include "machine.hpp"

#include <fmt/core.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string_view>
#include <thread>

#include "stopwatch.hpp"

namespace spgrad::bench {
namespace {

std::optional<std::string> cpu_field(std::string_view key) {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const std::size_t colon = line.find(": ");
    if (colon != std::string::npos && line.substr(0, line.find('\t')) == key) {
      return line.substr(colon + 2);
    }
  }
  return std::nullopt;
}

// The caller counts as one. Gives 0 where the system doesn't say.
int running_threads() {
  int running = 0;
  std::error_code absent;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task", absent)) {
    std::ifstream stat(thread.path() / "stat");
    std::string line;  // "id (name) state ..."
    if (std::getline(stat, line) && line.find(") R ") != std::string::npos) ++running;
  }
  return running;
}

}  // namespace

std::string cpu_name() {
  std::string name = cpu_field("model name").value_or("unknown CPU");
  const auto family = cpu_field("cpu family");
  const auto model = cpu_field("model");
  if (family && model) name += fmt::format(" (family {}, model {})", *family, *model);
  return name;
}

void let_workers_settle() {
  constexpr double longest_spin = 0.25;  // LLVM's OpenMP spins for 0.2 s
  const Stopwatch watch;
  while (running_threads() != 1 && watch.seconds() < longest_spin) {
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
}

}  // namespace spgrad::bench
