#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "io/streams/byte_source.hpp"

namespace spgrad::detail::io {

// Whole lines, each ending in '\n', so that a block can be parsed without the others.
struct LineBlock {
  std::string text;
  std::int64_t first_line = 1;
  std::int64_t line_count = 0;
};

struct Encoding {
  std::string_view byte_order_mark;
  const char* name = "UTF-8";  // to iconv
  std::size_t unit_bytes = 1;
};

// Cuts bytes into blocks of lines. It hides how the text was saved: LF, CRLF or CR, a missing last
// line end, a byte-order mark, and UTF-16 or UTF-32, of which only the ASCII characters survive.
class LineReader {
 public:
  LineReader(ByteSource& source, std::size_t max_line_bytes);

  // Puts the next lines in `block`, reusing its memory. False at the end of the text.
  bool read(LineBlock& block);
  // Hands back the last lines of the latest block, to be read again.
  void unread(std::string_view lines);
  // The number of the last line read.
  std::int64_t line() const { return lines_read_; }

 private:
  void check_lengths(std::string_view text) const;
  void narrow(std::string& text, std::size_t from) const;

  ByteSource* source_;
  std::size_t max_line_bytes_;
  std::string pending_;  // decoded, and not yet handed out
  std::int64_t lines_read_ = 0;
  Encoding encoding_;
};

}  // namespace spgrad::detail::io
