#include "io/matrix_market/line_reader.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "io/streams/bad_input.hpp"
#include "io/streams/content.hpp"

namespace spgrad::detail::io {
namespace {

using namespace std::string_view_literals;

// With its entries, it fits the L2 cache.
constexpr std::size_t chunk_bytes = std::size_t{1} << 17;

struct Encoding {
  std::string_view mark;
  std::size_t unit_bytes;
  bool big_endian;
};

// UTF-32 comes first, as its little-endian mark starts with that of UTF-16.
constexpr std::array<Encoding, 5> encodings{{{"\xff\xfe\0\0"sv, 4, false},
                                             {"\0\0\xfe\xff"sv, 4, true},
                                             {"\xff\xfe"sv, 2, false},
                                             {"\xfe\xff"sv, 2, true},
                                             {"\xef\xbb\xbf"sv, 1, false}}};

// A CR before an LF becomes a blank, and any other an LF. One at the very end has to wait for
// the byte after it.
void unify_line_ends(std::string& text, std::size_t from) {
  char* const bytes = text.data();
  // From the first CR on, without branches, so that it takes whole vectors.
  for (std::size_t i = text.find('\r', from), last = text.size() - 1; i < last; ++i) {
    const char stand_in = bytes[i + 1] == '\n' ? ' ' : '\n';
    bytes[i] = bytes[i] == '\r' ? stand_in : bytes[i];
  }
}

// This pass is serial, and one-byte counters fill a vector where those of std::count don't.
std::int64_t count_lines(std::string_view text) {
  constexpr std::size_t stretch = 128;
  std::int64_t total = 0;
  for (std::size_t begin = 0; begin < text.size(); begin += stretch) {
    std::uint8_t count = 0;
    for (const char c : text.substr(begin, stretch)) count += c == '\n' ? 1 : 0;
    total += count;
  }
  return total;
}

}  // namespace

LineReader::LineReader(ByteSource& source, std::size_t max_line_bytes)
    : source_(&source), max_line_bytes_(max_line_bytes) {
  append_bytes(pending_);
  reject_other_formats(pending_);
  for (const Encoding& encoding : encodings) {
    if (pending_.starts_with(encoding.mark)) {
      pending_.erase(0, encoding.mark.size());
      unit_bytes_ = encoding.unit_bytes;
      big_endian_ = encoding.big_endian;
      break;
    }
  }
  narrow(pending_, 0);
}

bool LineReader::read(LineBlock& block) {
  std::string& text = block.text;
  text = pending_;
  // A long line takes many chunks, and each is searched once, but for a CR that ended it.
  for (std::size_t searched = 0;; searched = text.size() - 1) {
    const std::size_t decoded = text.size();
    if (append_bytes(text)) {
      narrow(text, decoded);
    } else if (text.empty()) {
      return false;
    } else if (text.back() != '\n') {
      text += '\n';
    }
    unify_line_ends(text, searched);
    check_lengths(text);
    if (text.find('\n', searched) != std::string::npos) break;
  }

  const std::size_t whole_lines = text.rfind('\n') + 1;
  pending_.assign(text, whole_lines);
  text.resize(whole_lines);
  block.first_line = lines_read_ + 1;
  block.line_count = count_lines(text);
  lines_read_ += block.line_count;
  return true;
}

void LineReader::unread(std::string_view lines) {
  pending_.insert(0, lines);
  lines_read_ -= count_lines(lines);
}

// It stops where the rest is within the limit, which for a usual block is at once.
void LineReader::check_lengths(std::string_view text) const {
  for (std::int64_t line = lines_read_ + 1; text.size() > max_line_bytes_; ++line) {
    const std::size_t end = text.find('\n');
    if (end > max_line_bytes_ && line == 1 && !text.starts_with('%')) {
      reject_format(line,
                    fmt::format("it starts with no banner, and has no line end within the limit of "
                                "{} bytes (FileLimits::line_bytes)",
                                max_line_bytes_));
    }
    if (end > max_line_bytes_) {
      reject(line,
             "the line is longer than the limit of {} bytes; check that the file is text and has "
             "kept its line ends, or raise FileLimits::line_bytes",
             max_line_bytes_);
    }
    text.remove_prefix(end + 1);
  }
}

bool LineReader::append_bytes(std::string& text) {
  const std::size_t before = text.size();
  text.resize(before + chunk_bytes);
  text.resize(before + source_->read(std::span(text).subspan(before)));
  return text.size() > before;
}

// Turns each code unit from `from` on into one char. Only comments have a use for more than ASCII.
void LineReader::narrow(std::string& text, std::size_t from) const {
  if (unit_bytes_ == 1) return;
  if ((text.size() - from) % unit_bytes_ != 0) {
    reject(whole_file, "its UTF-{} text ends inside a character; copy or download the file again",
           8 * unit_bytes_);
  }
  std::size_t end = from;
  for (std::size_t unit = from; unit < text.size(); unit += unit_bytes_) {
    std::uint32_t code = 0;
    for (std::size_t i = 0; i < unit_bytes_; ++i) {
      const char byte = text[unit + (big_endian_ ? i : unit_bytes_ - 1 - i)];
      code = code << 8 | static_cast<unsigned char>(byte);
    }
    text[end++] = code < 0x80 ? static_cast<char>(code) : '?';
  }
  text.resize(end);
}

}  // namespace spgrad::detail::io
