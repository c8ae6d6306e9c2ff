#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>

namespace spgrad::detail::io {

// Replaces a file whole or not at all. The bytes go to a temporary file beside the target, which
// takes its place only in `commit`, and is removed otherwise.
class AtomicFile {
 public:
  // Follows symbolic links, so that a link stays one and its target is replaced.
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const char> bytes);
  // As lseek: returns the new position.
  std::int64_t seek(std::int64_t offset, int whence);
  // The new file has the permissions of the one it replaces, and its owner where that is allowed.
  void commit();

 private:
  std::filesystem::path target_;
  std::optional<struct stat> replaced_;
  std::filesystem::path temporary_;  // empty once it has been renamed
  int descriptor_ = -1;
};

}  // namespace spgrad::detail::io
