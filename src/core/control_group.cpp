#include "src/core/control_group.hpp"

#include <algorithm>
#include <climits>
#include <cstdint>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace spgrad::detail {
namespace {

namespace fs = std::filesystem;

// The folders that may hold a controller's limits. A container often sees its own group mounted as
// the top one, so some of them may not exist.
std::vector<fs::path> group_folders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    std::istringstream fields(line);
    std::string number;
    std::string controllers;
    std::string group;
    std::getline(std::getline(std::getline(fields, number, ':'), controllers, ':'), group);
    const bool is_version_2 = controllers.empty();
    if (!is_version_2 && ("," + controllers + ",").find("," + controller + ",") == line.npos)
      continue;
    folders.push_back(root / "sys/fs/cgroup" / (is_version_2 ? "" : controller));
    for (const fs::path& name : fs::path(group).relative_path()) {
      folders.push_back(folders.back() / name);
    }
  }
  return folders;
}

}  // namespace

// "max" and -1 mean no limit.

std::size_t memory_quota(const fs::path& root) {
  std::size_t limit = SIZE_MAX;
  for (const fs::path& folder : group_folders(root, "memory")) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      std::size_t bytes = 0;
      if (std::ifstream(folder / file) >> bytes) limit = std::min(limit, bytes);
    }
  }
  return limit;
}

int cpu_quota(const fs::path& root) {
  std::int64_t limit = INT_MAX;
  for (const fs::path& folder : group_folders(root, "cpu")) {
    std::int64_t quota = 0;
    std::int64_t period = 0;
    if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
      std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
      std::ifstream(folder / "cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) limit = std::min(limit, (quota - 1) / period + 1);
  }
  return static_cast<int>(limit);
}

}  // namespace spgrad::detail
