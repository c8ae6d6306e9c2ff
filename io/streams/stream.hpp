#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <spgrad/io.hpp>
#include <string>
#include <string_view>

#include "src/core/interface.hpp"

namespace spgrad::detail::io {

// The size of a buffer between two streams. It belongs on the heap, as a stack may be small.
inline constexpr std::size_t stream_buffer_bytes = std::size_t{1} << 16;

// Bytes to be read in order: a file, or a member of an archive.
class Stream : public Interface {
 public:
  // Fills `out`, and returns less than its size only at the end of the data.
  virtual std::size_t read(std::span<char> out) = 0;
  // Rejects `count` more bytes of data if it is plain already that they won't come, or may not.
  // True if the file system vouches for them; a size that the file claims is no proof.
  virtual bool vouches_for(std::uint64_t count) const = 0;
  // Moves past `count` bytes of data, by seeking where it can.
  virtual void skip(std::uint64_t count);

  // Reads up to `count` bytes onto the end of `text`, and returns how many came.
  std::size_t append_to(std::string& text, std::size_t count);
  // Rejects data that ends inside `part`, such as "its header".
  void read_exactly(std::span<char> out, std::string_view part);
  // Reads an unsigned little-endian length of `width` bytes, then a header of that length.
  std::string read_header(std::size_t width, const FileLimits& limits);
  // Rejects further data. Checksums come last, so until this call the bytes read are unchecked.
  void expect_end();
};

[[noreturn]] void reject_truncated(std::string_view part);

}  // namespace spgrad::detail::io
