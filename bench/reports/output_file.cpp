#include "output_file.hpp"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>

namespace spgrad::bench::reports {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot_write(const std::string& path, int reason) {
  throw std::system_error(reason, std::generic_category(), "cannot write " + path);
}

}  // namespace

void check_writable(const std::string& path) {
  std::error_code unknown;  // opening it will give the reason
  const fs::file_status status = fs::status(path, unknown);
  if (fs::is_directory(status)) cannot_write(path, EISDIR);
  if (fs::exists(status)) {
    // Opening and closing a pipe would end it for its reader.
    if (access(path.c_str(), W_OK) != 0) cannot_write(path, errno);
    return;
  }
  if (!std::ofstream(path, std::ios::app)) cannot_write(path, errno);
  fs::remove(fs::canonical(path));  // the new file, and not a link that led to it
}

void write_file(const std::string& path, std::string_view content) {
  std::ofstream file(path, std::ios::binary);
  file << content;
  file.close();
  if (!file) cannot_write(path, errno);
}

bool same_file(const std::string& a, const std::string& b) {
  std::error_code absent;
  return fs::equivalent(a, b, absent) ||
         fs::absolute(a).lexically_normal() == fs::absolute(b).lexically_normal();
}

}  // namespace spgrad::bench::reports
