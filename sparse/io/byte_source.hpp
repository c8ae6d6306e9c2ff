#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sparse/io/content.hpp"
#include "sparse/io/stream.hpp"

struct z_stream_s;

namespace spgrad::detail::io {

// The bytes of a file, inflated if its content is gzip. A pipe will do.
class ByteSource final : public Stream {
 public:
  ByteSource(const std::filesystem::path& path, const FileLimits& limits);

  // What the bytes are, once inflated.
  Content content() const { return content_; }
  std::size_t read(std::span<char> out) override;
  bool vouches_for(std::uint64_t count) const override;
  // Moves past `count` bytes of data, by seeking where it can.
  void skip(std::uint64_t count);
  // Known for a plain, regular file.
  std::optional<std::uint64_t> size() const { return size_; }
  int descriptor() const { return fileno(file_.get()); }

 private:
  struct Closer {
    void operator()(std::FILE* file) const;
    void operator()(z_stream_s* stream) const;
  };

  std::size_t fill(std::span<char> out);
  bool has_input();
  std::size_t read_file(void* out, std::size_t count);
  std::size_t copy(std::span<char> out);
  std::size_t inflate_some(std::span<char> out);

  std::unique_ptr<std::FILE, Closer> file_;
  std::vector<unsigned char> buffer_;
  std::span<unsigned char> input_;            // the part of buffer_ not yet used
  std::unique_ptr<z_stream_s, Closer> gzip_;  // null for a plain file
  bool inside_member_ = false;                // a gzip file is a series of members
  FileLimits limits_;
  std::uint64_t inflated_ = 0;
  Content content_ = Content::text;
  std::string peeked_;                 // read to tell the content, and not yet handed out
  std::optional<std::uint64_t> size_;  // of a plain, regular file
  std::uint64_t position_ = 0;
};

}  // namespace spgrad::detail::io
