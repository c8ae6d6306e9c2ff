#include "sparse/io/byte_source.hpp"

#include <sys/stat.h>
#include <zlib.h>

#include <algorithm>
#include <climits>
#include <spgrad/error.hpp>
#include <string>

#include "sparse/io/bad_input.hpp"
#include "sparse/io/limits.hpp"
#include "src/error.hpp"

namespace spgrad::detail::io {
namespace {

constexpr std::size_t buffer_bytes = std::size_t{1} << 16;
constexpr std::size_t peek_bytes = 15;

[[noreturn]] void out_of_memory() { fail<MemoryError>("no memory is left to inflate gzip data"); }

[[noreturn]] void reject_access(std::string_view step) {
  reject(whole_file, "cannot {} it: {}; check that the path names a file that you may read", step,
         system_reason());
}

}  // namespace

void ByteSource::Closer::operator()(std::FILE* file) const { std::fclose(file); }

void ByteSource::Closer::operator()(z_stream_s* stream) const {
  inflateEnd(stream);
  delete stream;
}

ByteSource::ByteSource(const std::filesystem::path& path, const FileLimits& limits)
    : buffer_(buffer_bytes), limits_(limits) {
  file_.reset(std::fopen(path.c_str(), "rbe"));
  if (!file_) reject_access("open");

  struct stat status {};
  if (has_input() &&
      content_of({reinterpret_cast<const char*>(input_.data()), input_.size()}) == Content::gzip) {
    constexpr int gzip_wrapper = 16;
    gzip_.reset(new z_stream{});
    if (inflateInit2(gzip_.get(), MAX_WBITS + gzip_wrapper) != Z_OK) out_of_memory();
  } else if (fstat(descriptor(), &status) == 0 && S_ISREG(status.st_mode)) {
    size_ = status.st_size;
  }

  peeked_.resize(peek_bytes);
  peeked_.resize(fill(peeked_));
  content_ = content_of(peeked_);
}

std::size_t ByteSource::read(std::span<char> out) {
  std::size_t count = peeked_.copy(out.data(), out.size());
  peeked_.erase(0, count);
  count += fill(out.subspan(count));
  position_ += count;
  return count;
}

bool ByteSource::vouches_for(std::uint64_t count) const {
  if (gzip_) check_inflation(position_, count, limits_);
  if (size_ && count > *size_ - std::min(position_, *size_)) reject_truncated("its data");
  return size_.has_value();
}

void ByteSource::skip(std::uint64_t count) {
  if (vouches_for(count)) {
    position_ += count;
    peeked_.clear();
    input_ = {};
    if (fseeko(file_.get(), static_cast<off_t>(position_), SEEK_SET) != 0) reject_access("read");
    return;
  }
  std::vector<char> discarded(buffer_bytes);
  while (count > 0) {
    const std::size_t step = std::min<std::uint64_t>(count, discarded.size());
    read_exactly({discarded.data(), step}, "its data");
    count -= step;
  }
}

std::size_t ByteSource::fill(std::span<char> out) {
  if (!gzip_) return copy(out);
  std::size_t filled = 0;
  while (filled < out.size() && (has_input() || inside_member_)) {
    filled += inflate_some(out.subspan(filled));
  }
  return filled;
}

bool ByteSource::has_input() {
  if (input_.empty()) input_ = {buffer_.data(), read_file(buffer_.data(), buffer_.size())};
  return !input_.empty();
}

std::size_t ByteSource::read_file(void* out, std::size_t count) {
  if (count == 0 || std::feof(file_.get()) != 0) return 0;
  const std::size_t done = std::fread(out, 1, count, file_.get());
  if (std::ferror(file_.get()) != 0) reject_access("read");
  return done;
}

// Once the buffer is used up, a plain file is read straight into `out`.
std::size_t ByteSource::copy(std::span<char> out) {
  const std::size_t count = std::min(out.size(), input_.size());
  std::copy_n(input_.data(), count, out.data());
  input_ = input_.subspan(count);
  return count + read_file(out.data() + count, out.size() - count);
}

// Not gzread, which takes some truncated files for whole ones.
std::size_t ByteSource::inflate_some(std::span<char> out) {
  if (!inside_member_) {
    // Like gzip itself, allow zeros that pad the file to a block size.
    while (!input_.empty() && input_.front() == 0) input_ = input_.subspan(1);
    if (input_.empty()) return 0;
    inflateReset(gzip_.get());
  }

  const auto room = static_cast<uInt>(std::min<std::size_t>(out.size(), UINT_MAX));
  gzip_->next_in = input_.data();
  gzip_->avail_in = static_cast<uInt>(input_.size());
  gzip_->next_out = reinterpret_cast<Bytef*>(out.data());
  gzip_->avail_out = room;
  const int status = inflate(gzip_.get(), Z_NO_FLUSH);

  if (status == Z_MEM_ERROR) out_of_memory();
  if (status == Z_BUF_ERROR) {
    reject(whole_file, "the gzip data is truncated; copy or download the file again");
  }
  if (status != Z_OK && status != Z_STREAM_END) {
    reject(whole_file, "the gzip data is corrupt ({}); copy or download the file again",
           gzip_->msg != nullptr ? gzip_->msg : zError(status));
  }
  inside_member_ = status != Z_STREAM_END;
  input_ = input_.last(gzip_->avail_in);
  const std::size_t count = room - gzip_->avail_out;
  check_inflation(inflated_, count, limits_);
  inflated_ += count;
  return count;
}

}  // namespace spgrad::detail::io
