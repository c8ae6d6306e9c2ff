#include "io/streams/atomic_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <string_view>
#include <system_error>
#include <utility>

#include "io/streams/bad_input.hpp"
#include "io/streams/system_call.hpp"

namespace spgrad::detail::io {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void reject_step(std::string_view step) {
  const int cause = errno;
  if (cause == ENOMEM) out_of_memory("write the file");
  std::string_view remedy = "check the path, and that you may write to the file and its folder";
  if (cause == ENOSPC || cause == EDQUOT || cause == EFBIG) remedy = "free space or save elsewhere";
  if (cause == ENOENT) remedy = "make its folder first";
  reject(whole_file, "cannot {} it: {}; {}", step, system_reason(), remedy);
}

// Not fs::canonical, as the last link may point to a file that is yet to be made.
fs::path follow_links(fs::path path) {
  constexpr int most_links = 40;
  for (int i = 0; i < most_links; ++i) {
    std::error_code not_a_link;
    const fs::path next = fs::read_symlink(path, not_a_link);
    if (not_a_link == std::errc::interrupted) continue;
    if (not_a_link) break;
    path = path.parent_path() / next;
  }
  return path;
}

std::optional<struct stat> file_to_replace(const fs::path& target) {
  struct stat status {};
  if (uninterrupted([&] { return stat(target.c_str(), &status); }) != 0) {
    if (errno != ENOENT) reject_step("create");
    return std::nullopt;
  }
  if (!S_ISREG(status.st_mode)) {
    reject(whole_file, "it is a folder, a device or a pipe; give the path of a file");
  }
  // A rename asks only the folder's permission.
  if (uninterrupted([&] { return faccessat(AT_FDCWD, target.c_str(), W_OK, AT_EACCESS); }) != 0) {
    reject_step("replace");
  }
  return status;
}

void copy_permissions(const struct stat& from, int descriptor) {
  const auto give_to = [&](uid_t owner) {
    return uninterrupted([&] { return fchown(descriptor, owner, from.st_gid); }) == 0;
  };
  mode_t mode = from.st_mode & 0777;
  // Only root may give a file away. If its group is lost too, the new one must gain nothing.
  if (!give_to(from.st_uid) && !give_to(static_cast<uid_t>(-1))) mode &= 0707 | (mode & 07) << 3;
  uninterrupted([&] { return fchmod(descriptor, mode); });  // fails where there are no modes
}

// Makes the rename durable. It has happened by now, so a failure here is not one of the save.
void sync_folder(const fs::path& folder) {
  const int descriptor =
      uninterrupted([&] { return open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC); });
  if (descriptor < 0) return;
  uninterrupted([&] { return fsync(descriptor); });
  close(descriptor);
}

}  // namespace

// The check is of `path`, so that the kernel can refuse a stranger's link in a shared folder.
AtomicFile::AtomicFile(const fs::path& path)
    : target_(follow_links(path)), replaced_(file_to_replace(path)) {
  static std::atomic<std::uint64_t> serial = 0;
  // Not mkstemp, whose file ignores the umask. A replacement is private until it gets its mode.
  const mode_t mode = replaced_ ? 0600 : 0666;
  do {
    temporary_ = target_.parent_path() / fmt::format(".spgrad-{}-{}.tmp", getpid(), serial++);
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  } while (descriptor_ < 0 && (errno == EEXIST || errno == EINTR));
  if (descriptor_ < 0) reject_step("create");
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) uninterrupted([&] { return unlink(temporary_.c_str()); });
}

void AtomicFile::write(std::span<const char> bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        uninterrupted([&] { return ::write(descriptor_, bytes.data(), bytes.size()); });
    if (count < 0) reject_step("write");
    bytes = bytes.subspan(static_cast<std::size_t>(count));
  }
}

std::int64_t AtomicFile::seek(std::int64_t offset, int whence) {
  const off_t position = lseek(descriptor_, offset, whence);
  if (position < 0) reject_step("write");
  return position;
}

void AtomicFile::commit() {
  if (replaced_) copy_permissions(*replaced_, descriptor_);
  const fs::path folder = target_.parent_path() / ".";
  // Some file systems report a full disk only now.
  if (uninterrupted([&] { return fsync(descriptor_); }) != 0) reject_step("write");
  // An interrupted close has still closed the file, so it must not be repeated.
  if (close(std::exchange(descriptor_, -1)) != 0 && errno != EINTR) reject_step("write");
  if (uninterrupted([&] { return std::rename(temporary_.c_str(), target_.c_str()); }) != 0) {
    reject_step("replace");
  }
  temporary_.clear();
  sync_folder(folder);
}

}  // namespace spgrad::detail::io
