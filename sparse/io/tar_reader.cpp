// libarchive gets none of its filters. ByteSource inflates, as it checks gzip's checksum and keeps
// to FileLimits, and libarchive does neither.
#include "sparse/io/tar_reader.hpp"

#include <archive.h>
#include <archive_entry.h>

#include <cerrno>

#include "sparse/io/bad_input.hpp"
#include "src/host_memory.hpp"

namespace spgrad::detail::io {
namespace {

// libarchive aborts if it can't allocate a name or an error's text. So before it sets out, this
// makes sure that the heap has far more than it takes for those.
void require_headroom() {
  constexpr std::size_t headroom = std::size_t{1} << 16;
  host_free(host_allocate(headroom));
}

archive* new_archive() {
  require_headroom();
  archive* tar = archive_read_new();
  if (tar == nullptr) out_of_memory("read a tar archive");
  return tar;
}

// A name that the locale can't spell has only its UTF-8 form.
std::string path_of(archive_entry* entry) {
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

TarReader::TarReader(Stream& bytes)
    : bytes_(&bytes), buffer_(stream_buffer_bytes), tar_(new_archive(), archive_read_free) {
  if (archive_read_support_format_tar(tar_.get()) != ARCHIVE_OK ||
      archive_read_open(tar_.get(), this, nullptr, supply, nullptr) != ARCHIVE_OK) {
    rethrow();
  }
}

std::optional<TarReader::Member> TarReader::next() {
  if (failure_) rethrow();
  require_headroom();
  archive_entry* entry = nullptr;
  const int status = archive_read_next_header(tar_.get(), &entry);
  // A warning is about something like an owner's name or an extended attribute.
  if (status == ARCHIVE_OK || status == ARCHIVE_WARN) {
    return Member{path_of(entry), is_plain_file(entry)};
  }
  if (status != ARCHIVE_EOF || failure_) rethrow();
  finish();
  return std::nullopt;
}

std::size_t TarReader::read(std::span<char> out) {
  const la_ssize_t count = archive_read_data(tar_.get(), out.data(), out.size());
  if (count < 0) rethrow();
  return static_cast<std::size_t>(count);
}

std::ptrdiff_t TarReader::supply(archive* /*tar*/, void* self, const void** data) {
  auto& reader = *static_cast<TarReader*>(self);
  *data = reader.buffer_.data();
  try {
    return static_cast<std::ptrdiff_t>(reader.bytes_->read(reader.buffer_));
  } catch (...) {  // kept, as it must not unwind through C
    reader.failure_ = std::current_exception();
    return ARCHIVE_FATAL;
  }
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
    if (archive_errno(tar_.get()) == ENOMEM) out_of_memory("read a tar archive");
    reject_tar(archive_error_string(tar_.get()));
  } catch (...) {
    failure_ = std::current_exception();
    throw;
  }
}

}  // namespace spgrad::detail::io
