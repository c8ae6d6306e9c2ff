// libarchive gets none of its filters. ByteSource inflates, as it checks gzip's checksum and keeps
// to FileLimits, and libarchive does neither.
#include "io/streams/tar_reader.hpp"

#include <archive.h>
#include <archive_entry.h>

#include <cerrno>

#include "io/streams/bad_input.hpp"
#include "src/core/host_memory.hpp"

namespace spgrad::detail::io {
namespace {

// libarchive aborts if it can't allocate a name or an error's text. So before it sets out, this
// makes sure that the heap has far more than it takes for those.
void require_headroom() {
  constexpr std::size_t headroom = std::size_t{1} << 16;
  host_free(host_allocate(headroom));
}

void close_archive(archive* tar) {
  const ForkDelay delay;
  archive_read_free(tar);
}

// A name that the locale can't spell has only its UTF-8 form.
const char* path_of(archive_entry* entry) {
  const char* path = archive_entry_pathname(entry);
  if (path == nullptr) path = archive_entry_pathname_utf8(entry);
  return path != nullptr ? path : "";
}

bool is_plain_file(archive_entry* entry) {
  return archive_entry_filetype(entry) == AE_IFREG && archive_entry_hardlink(entry) == nullptr &&
         archive_entry_sparse_count(entry) == 0;
}

[[noreturn]] void reject_tar(const char* reason) {
  reject(whole_file, "the tar archive is truncated or corrupt ({}); copy or download it again",
         excerpt(reason != nullptr ? reason : "", 80));
}

}  // namespace

// Not archive_read_open or archive_read_next_header, which use memory that they may have failed to
// allocate.
TarReader::TarReader(Stream& bytes)
    : bytes_(&bytes),
      buffer_(stream_buffer_bytes),
      tar_(archive_read_new(), close_archive),
      entry_(archive_entry_new(), archive_entry_free) {
  if (!tar_ || !entry_) out_of_memory("read a tar archive");
  require_headroom();
  errno = 0;
  if (archive_read_support_format_tar(tar_.get()) != ARCHIVE_OK ||
      archive_read_set_read_callback(tar_.get(), supply) != ARCHIVE_OK ||
      archive_read_set_callback_data(tar_.get(), this) != ARCHIVE_OK ||
      archive_read_open1(tar_.get()) != ARCHIVE_OK) {
    rethrow();
  }
}

std::optional<TarReader::Member> TarReader::next() {
  if (failure_) rethrow();
  require_headroom();
  delay_.emplace();
  errno = 0;
  const int status = archive_read_next_header2(tar_.get(), entry_.get());
  const char* path = path_of(entry_.get());
  delay_.reset();
  // A warning is about something like an owner's name or an extended attribute.
  if (status == ARCHIVE_OK || status == ARCHIVE_WARN) {
    return Member{path, is_plain_file(entry_.get())};
  }
  if (status != ARCHIVE_EOF || failure_) rethrow();
  finish();
  return std::nullopt;
}

std::size_t TarReader::read(std::span<char> out) {
  errno = 0;
  const la_ssize_t count = archive_read_data(tar_.get(), out.data(), out.size());
  if (count < 0) rethrow();
  return static_cast<std::size_t>(count);
}

std::ptrdiff_t TarReader::supply(archive* /*tar*/, void* self, const void** data) {
  auto& reader = *static_cast<TarReader*>(self);
  *data = reader.buffer_.data();
  const bool was_delaying = reader.delay_.has_value();
  reader.delay_.reset();  // a fork must not wait for a pipe
  std::ptrdiff_t count = ARCHIVE_FATAL;
  try {
    count = static_cast<std::ptrdiff_t>(reader.bytes_->read(reader.buffer_));
  } catch (...) {  // kept, as it must not unwind through C
    reader.failure_ = std::current_exception();
  }
  if (was_delaying) reader.delay_.emplace();
  return count;
}

void TarReader::finish() {
  // libarchive takes an archive that was cut between two members for a whole one.
  if (archive_filter_bytes(tar_.get(), 0) == archive_read_header_position(tar_.get())) {
    reject_tar("No end-of-archive marker");
  }
  while (bytes_->read(buffer_) > 0) continue;
}

void TarReader::rethrow() {
  if (failure_) std::rethrow_exception(failure_);
  try {
    // Not every path records its error, but a failed malloc sets errno.
    if (errno == ENOMEM || archive_errno(tar_.get()) == ENOMEM) out_of_memory("read a tar archive");
    reject_tar(archive_error_string(tar_.get()));
  } catch (...) {
    failure_ = std::current_exception();
    throw;
  }
}

}  // namespace spgrad::detail::io
