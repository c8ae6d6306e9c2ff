// What a container allows the process: the tightest limit of its control group and of those above
// it, in either version of cgroups.
#pragma once

#include <cstddef>
#include <filesystem>

namespace spgrad::detail {

// `root` holds proc/ and sys/. Without a limit, each gives the largest value of its type.
std::size_t memory_quota(const std::filesystem::path& root = "/");
// In whole cores, rounded up.
int cpu_quota(const std::filesystem::path& root = "/");

}  // namespace spgrad::detail
