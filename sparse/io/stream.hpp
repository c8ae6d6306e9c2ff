#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <spgrad/io.hpp>
#include <string>
#include <string_view>

namespace spgrad::detail::io {

// Bytes to be read in order: a file, or a member of an archive.
class Stream {
 public:
  Stream() = default;
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  virtual ~Stream() = default;

  // Fills `out`, and returns less than its size only at the end of the data.
  virtual std::size_t read(std::span<char> out) = 0;
  // The bytes left, where the file system vouches for them. A size that a file claims is not this.
  virtual std::optional<std::uint64_t> remaining() const { return std::nullopt; }

  // Rejects data that ends inside `part`, such as "its header".
  void read_exactly(std::span<char> out, std::string_view part);
  // Reads an unsigned little-endian length of `width` bytes, then a header of that length.
  std::string read_header(std::size_t width, const FileLimits& limits);
  // Rejects further data. Checksums come last, so until this call the bytes read are unchecked.
  void expect_end();
};

[[noreturn]] void reject_truncated(std::string_view part);
[[noreturn]] void reject_inflated(const FileLimits& limits);

}  // namespace spgrad::detail::io
