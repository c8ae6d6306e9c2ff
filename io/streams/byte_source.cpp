#include "io/streams/byte_source.hpp"

#include <zlib.h>

#include <algorithm>
#include <climits>

#include "io/streams/bad_input.hpp"

namespace spgrad::detail::io {

void ByteSource::Closer::operator()(z_stream_s* stream) const {
  inflateEnd(stream);
  delete stream;
}

ByteSource::ByteSource(Stream& stored, InflationBudget& budget)
    : stored_(&stored), budget_(&budget) {
  peek();
  if (content_ != Content::gzip) return;
  start_inflating();
  peek();
}

std::size_t ByteSource::read(std::span<char> out) {
  const std::size_t count = peeked_.copy(out.data(), out.size());
  peeked_.erase(0, count);
  return count + fill(out.subspan(count));
}

bool ByteSource::vouches_for(std::uint64_t count) const {
  const std::uint64_t to_come = count - std::min<std::uint64_t>(count, peeked_.size());
  if (!gzip_) return stored_->vouches_for(to_come);
  budget_->check(to_come);
  return false;
}

void ByteSource::skip(std::uint64_t count) {
  if (gzip_) return Stream::skip(count);
  const std::size_t at_hand = std::min<std::uint64_t>(count, peeked_.size());
  peeked_.erase(0, at_hand);
  stored_->skip(count - at_hand);
}

void ByteSource::peek() {
  peeked_.resize(telling_bytes);
  peeked_.resize(fill(peeked_));
  content_ = content_of(peeked_);
}

// What has been peeked is the first input.
void ByteSource::start_inflating() {
  constexpr int gzip_wrapper = 16;
  buffer_.resize(stream_buffer_bytes);
  input_ = {buffer_.data(), peeked_.copy(buffer_.data(), buffer_.size())};
  gzip_.reset(new z_stream{});
  if (inflateInit2(gzip_.get(), MAX_WBITS + gzip_wrapper) != Z_OK) {
    out_of_memory("inflate gzip data");
  }
}

std::size_t ByteSource::fill(std::span<char> out) {
  if (!gzip_) return stored_->read(out);
  std::size_t filled = 0;
  while (filled < out.size() && (has_input() || inside_member_)) {
    filled += inflate_some(out.subspan(filled));
  }
  return filled;
}

bool ByteSource::has_input() {
  if (input_.empty()) input_ = {buffer_.data(), stored_->read(buffer_)};
  return !input_.empty();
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
  gzip_->next_in = reinterpret_cast<Bytef*>(input_.data());
  gzip_->avail_in = static_cast<uInt>(input_.size());
  gzip_->next_out = reinterpret_cast<Bytef*>(out.data());
  gzip_->avail_out = room;
  const int status = inflate(gzip_.get(), Z_NO_FLUSH);

  if (status == Z_MEM_ERROR) out_of_memory("inflate gzip data");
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
  budget_->spend(count);
  return count;
}

}  // namespace spgrad::detail::io
