#include "io/matrix_market/line_reader.hpp"

#include <iconv.h>

#include <array>
#include <cerrno>
#include <new>
#include <span>

#include "io/streams/bad_input.hpp"
#include "io/streams/content.hpp"
#include "src/core/fork.hpp"

namespace spgrad::detail::io {
namespace {

using namespace std::string_view_literals;

// With its entries, it fits the L2 cache.
constexpr std::size_t chunk_bytes = std::size_t{1} << 17;

// UTF-32 comes first, as its little-endian mark starts with that of UTF-16. The UCS names convert
// unit by unit, so a chunk may end anywhere, and glibc needs no module for them.
constexpr std::array<Encoding, 5> encodings{{{"\xff\xfe\0\0"sv, "UCS-4LE", 4},
                                             {"\0\0\xfe\xff"sv, "UCS-4BE", 4},
                                             {"\xff\xfe"sv, "UCS-2LE", 2},
                                             {"\xfe\xff"sv, "UCS-2BE", 2},
                                             {"\xef\xbb\xbf"sv, "UTF-8", 1}}};

// One character for each code unit, and '?' for a unit that is none, such as a surrogate.
std::wstring decode(std::span<char> bytes, const Encoding& encoding) {
  std::wstring characters(bytes.size() / encoding.unit_bytes, L'?');
  char* in = bytes.data();
  char* out = reinterpret_cast<char*>(characters.data());
  std::size_t in_left = bytes.size();
  std::size_t out_left = characters.size() * sizeof(wchar_t);

  const ForkDelay delay;  // iconv takes a lock
  iconv_t converter = iconv_open("WCHAR_T", encoding.name);
  if (reinterpret_cast<std::intptr_t>(converter) == -1) {
    if (errno == ENOMEM) throw std::bad_alloc();
    reject(whole_file, "this system can't convert its {} text; save it as UTF-8", encoding.name);
  }
  while (iconv(converter, &in, &in_left, &out, &out_left) == SIZE_MAX && in_left > 0) {
    in += encoding.unit_bytes;
    in_left -= encoding.unit_bytes;
    out += sizeof(wchar_t);
    out_left -= sizeof(wchar_t);
  }
  iconv_close(converter);
  return characters;
}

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
  source_->append_to(pending_, chunk_bytes);
  reject_other_formats(pending_);
  for (const Encoding& encoding : encodings) {
    if (pending_.starts_with(encoding.byte_order_mark)) {
      pending_.erase(0, encoding.byte_order_mark.size());
      encoding_ = encoding;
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
    if (source_->append_to(text, chunk_bytes) > 0) {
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

// Turns each code unit from `from` on into one char. Only comments have a use for more than ASCII.
void LineReader::narrow(std::string& text, std::size_t from) const {
  if (encoding_.unit_bytes == 1) return;
  if ((text.size() - from) % encoding_.unit_bytes != 0) {
    reject(whole_file, "its UTF-{} text ends inside a character; copy or download the file again",
           8 * encoding_.unit_bytes);
  }
  const std::wstring characters = decode(std::span(text).subspan(from), encoding_);
  text.resize(from);
  for (const char32_t c : characters) text += c < 0x80 ? static_cast<char>(c) : '?';
}

}  // namespace spgrad::detail::io
