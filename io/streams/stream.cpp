#include "io/streams/stream.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "io/streams/bad_input.hpp"

namespace spgrad::detail::io {

void Stream::skip(std::uint64_t count) {
  vouches_for(count);
  std::vector<char> discarded(std::min<std::uint64_t>(count, stream_buffer_bytes));
  while (count > 0) {
    const std::size_t step = std::min<std::uint64_t>(count, discarded.size());
    read_exactly({discarded.data(), step}, "its data");
    count -= step;
  }
}

std::size_t Stream::append_to(std::string& text, std::size_t count) {
  const std::size_t before = text.size();
  text.resize(before + count);
  text.resize(before + read(std::span(text).subspan(before)));
  return text.size() - before;
}

void Stream::read_exactly(std::span<char> out, std::string_view part) {
  if (read(out) < out.size()) reject_truncated(part);
}

std::string Stream::read_header(std::size_t width, const FileLimits& limits) {
  std::array<char, sizeof(std::uint64_t)> field{};
  read_exactly(std::span(field).first(width), "its header");
  std::uint64_t length = 0;
  for (std::size_t i = width; i-- > 0;) length = length << 8 | static_cast<unsigned char>(field[i]);
  if (length > limits.header_bytes) {
    reject(whole_file,
           "its header claims {} bytes, above the limit of {}; if the file is sound, raise "
           "FileLimits::header_bytes",
           length, limits.header_bytes);
  }

  std::string header;
  while (header.size() < length) {
    const std::size_t step = std::min<std::size_t>(length - header.size(), stream_buffer_bytes);
    if (append_to(header, step) < step) reject_truncated("its header");
  }
  return header;
}

void Stream::expect_end() {
  char extra = 0;
  if (read({&extra, 1}) == 0) return;
  reject(whole_file,
         "it holds more data than its header declares; if several arrays were written one after "
         "another, save each to a file of its own");
}

void reject_truncated(std::string_view part) {
  reject(whole_file, "it is truncated inside {}; copy or download the file again", part);
}

}  // namespace spgrad::detail::io
