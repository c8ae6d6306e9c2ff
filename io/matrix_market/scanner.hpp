#pragma once

#include <fast_float/fast_float.h>

#include <charconv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <system_error>

#include "io/matrix_market/line_reader.hpp"

namespace spgrad::detail::io {

// Walks through a block, line by line and word by word. A word that starts with '%' or '#' opens
// a comment. The '\n' that ends every line stops each loop here, so no loop checks bounds.
class Scanner {
 public:
  explicit Scanner(const LineBlock& block)
      : at_(block.text.data()), end_(at_ + block.text.size()), line_(block.first_line) {}

  bool done() const { return at_ == end_; }
  std::int64_t line() const { return line_; }
  std::string_view rest() const { return {at_, static_cast<std::size_t>(end_ - at_)}; }

  void next_line() {
    if (*at_ != '\n') at_ += rest().find('\n');
    ++at_;
    ++line_;
  }

  // Moves up to the next word of this line, if it has one.
  bool has_word() {
    skip_blanks();
    return *at_ != '\n' && *at_ != '%' && *at_ != '#';
  }

  // Empty if the line has no more.
  std::string_view word() {
    if (!has_word()) return {};
    const char* begin = at_;
    while (!ends_word(*at_)) ++at_;
    return {begin, static_cast<std::size_t>(at_ - begin)};
  }

  // Takes the next word only if all of it is a finite number in C's spelling that `value` holds.
  bool plain_number(double& value) {
    skip_blanks();
    const auto [stop, error] = fast_float::from_chars(at_, end_, value);
    return error == std::errc{} && std::isfinite(value) && end_word_at(stop);
  }

  bool plain_number(std::int64_t& value) {
    skip_blanks();
    const auto [stop, error] = std::from_chars(at_, end_, value);
    return error == std::errc{} && end_word_at(stop);
  }

  // The same for digits alone. Indices are most of a file's words, and std::from_chars, which tests
  // for overflow at every digit, would make loading slower than SciPy's.
  bool plain_index(std::int64_t& value) {
    constexpr std::ptrdiff_t most_digits = std::numeric_limits<std::int64_t>::digits10;
    skip_blanks();
    const char* stop = at_;
    std::uint64_t digits = 0;
    for (; *stop >= '0' && *stop <= '9'; ++stop) digits = 10 * digits + (*stop - '0');
    if (stop == at_ || stop - at_ > most_digits) return false;
    value = static_cast<std::int64_t>(digits);
    return end_word_at(stop);
  }

  // Moves past the '%' signs that come next, so that the words of a comment can be read.
  void enter_comment() {
    while (*at_ == '%') ++at_;
  }

 private:
  // \x1a is the end-of-file mark of DOS.
  static bool is_blank(char c) {
    return c == ' ' || c == '\t' || c == '\v' || c == '\f' || c == '\x1a';
  }
  static bool ends_word(char c) { return c == '\n' || is_blank(c); }

  bool end_word_at(const char* stop) {
    if (!ends_word(*stop)) return false;
    at_ = stop;
    return true;
  }

  void skip_blanks() {
    while (is_blank(*at_)) ++at_;
  }

  const char* at_;
  const char* end_;
  std::int64_t line_;
};

}  // namespace spgrad::detail::io
