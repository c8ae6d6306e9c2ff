#include "machine.hpp"

#include <fmt/format.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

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

// A folder for each thread, named by its id. Empty where the system has no such list.
std::filesystem::directory_iterator thread_folders() {
  std::error_code absent;
  return {"/proc/self/task", absent};
}

}  // namespace

std::string cpu_name() {
  std::string name = cpu_field("model name").value_or("unknown CPU");
  const auto family = cpu_field("cpu family");
  const auto model = cpu_field("model");
  if (family && model) name += fmt::format(" (family {}, model {})", *family, *model);
  return name;
}

double peak_megabytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
  constexpr double unit = 1;
#else
  constexpr double unit = 1024;
#endif
  return static_cast<double>(usage.ru_maxrss) * unit / 1e6;
}

void forget_peak() { std::ofstream("/proc/self/clear_refs") << 5; }

double mapped_megabytes() {
  constexpr std::string_view key = "RssFile:";
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(key)) return std::stod(line.substr(key.size())) * 1024 / 1e6;
  }
  return 0;
}

int running_threads() {
  int running = 0;
  for (const auto& thread : thread_folders()) {
    std::ifstream stat(thread.path() / "stat");
    std::string line;  // "id (name) state ..."
    if (std::getline(stat, line) && line.find(") R ") != std::string::npos) ++running;
  }
  return running;
}

void let_workers_settle() {
  constexpr double longest_spin = 0.25;  // LLVM's OpenMP spins for 0.2 s
  const Stopwatch watch;
  while (running_threads() != 1 && watch.seconds() < longest_spin) {
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
}

void keep_workers_off_this_core() {
#ifdef __linux__
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) != 0 || CPU_COUNT(&cores) < 2) return;
  CPU_CLR(sched_getcpu(), &cores);
  for (const auto& thread : thread_folders()) {
    const pid_t id = std::stoi(thread.path().filename());
    if (id != gettid()) sched_setaffinity(id, sizeof(cores), &cores);  // fails if it has just ended
  }
#endif
}

}  // namespace spgrad::bench
