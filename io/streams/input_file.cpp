#include "io/streams/input_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string_view>

#include "io/streams/bad_input.hpp"
#include "io/streams/system_call.hpp"

namespace spgrad::detail::io {
namespace {

[[noreturn]] void reject_access(std::string_view step) {
  if (errno == ENOMEM) out_of_memory("read the file");
  reject(whole_file, "cannot {} it: {}; check that the path names a file that you may read", step,
         system_reason());
}

}  // namespace

InputFile::InputFile(const std::filesystem::path& path)
    : descriptor_(uninterrupted([&] { return open(path.c_str(), O_RDONLY | O_CLOEXEC); })) {
  if (descriptor_ < 0) reject_access("open");
  struct stat status {};
  if (uninterrupted([&] { return fstat(descriptor_, &status); }) == 0 && S_ISREG(status.st_mode)) {
    size_ = status.st_size;
  }
}

InputFile::~InputFile() { close(descriptor_); }

std::size_t InputFile::read(std::span<char> out) {
  std::size_t filled = 0;
  while (filled < out.size() && !has_ended_) {
    const std::span room = out.subspan(filled);
    const ssize_t count =
        uninterrupted([&] { return ::read(descriptor_, room.data(), room.size()); });
    if (count < 0) reject_access("read");
    has_ended_ = count == 0;
    filled += static_cast<std::size_t>(count);
  }
  position_ += filled;
  return filled;
}

bool InputFile::vouches_for(std::uint64_t count) const {
  if (size_ && count > *size_ - std::min(position_, *size_)) reject_truncated("its data");
  return size_.has_value();
}

void InputFile::skip(std::uint64_t count) {
  if (!vouches_for(count)) return Stream::skip(count);
  position_ += count;
  if (lseek(descriptor_, static_cast<off_t>(position_), SEEK_SET) < 0) reject_access("read");
}

}  // namespace spgrad::detail::io
