#pragma once

#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

struct z_stream_s;

namespace spgrad::detail::io {

// The bytes of a file, inflated if its content is gzip. It never seeks, so a pipe will do.
class ByteSource {
 public:
  explicit ByteSource(const std::filesystem::path& path);

  // Fills `out`, and returns less than its size only at the end of the data.
  std::size_t read(std::span<char> out);

 private:
  struct Closer {
    void operator()(std::FILE* file) const;
    void operator()(z_stream_s* stream) const;
  };

  bool has_input();
  std::size_t copy_some(std::span<char> out);
  std::size_t inflate_some(std::span<char> out);

  std::unique_ptr<std::FILE, Closer> file_;
  std::vector<unsigned char> buffer_;
  std::span<unsigned char> input_;            // the part of buffer_ not yet used
  std::unique_ptr<z_stream_s, Closer> gzip_;  // null for a plain file
  bool inside_member_ = false;                // a gzip file is a series of members
};

}  // namespace spgrad::detail::io
