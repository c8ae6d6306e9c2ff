#pragma once

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <system_error>

#include "sparse/io/line_reader.hpp"

namespace spgrad::detail::io {

// Walks through a block, line by line and word by word. A word that starts with '%' or '#' opens
// a comment. The '\n' that ends every line stops each loop here, so none checks bounds.
class Scanner {
 public:
  explicit Scanner(const LineBlock& block)
      : at_(block.text.data()), end_(at_ + block.text.size()), line_(block.first_line) {}

  bool done() const { return at_ == end_; }
  std::int64_t line() const { return line_; }
  std::string_view rest() const { return {at_, static_cast<std::size_t>(end_ - at_)}; }

  void next_line() {
    at_ += (*at_ == '\n' ? 0 : rest().find('\n')) + 1;
    ++line_;
  }

  // Moves up to the next word of this line, if it has one.
  bool has_word() {
    while (is_blank(*at_)) ++at_;
    return *at_ != '\n' && *at_ != '%' && *at_ != '#';
  }

  // Empty if the line has no more.
  std::string_view word() {
    if (!has_word()) return {};
    const char* begin = at_;
    while (!ends_word(*at_)) ++at_;
    return {begin, static_cast<std::size_t>(at_ - begin)};
  }

  // The fast paths: each takes the next word only if all of it is a number in the usual spelling.
  bool plain_number(double& value) {
    if (!has_word()) return false;
    const auto [stop, error] = std::from_chars(at_, end_, value);
    return error == std::errc{} && take_word_up_to(stop);
  }

  // Not std::from_chars, whose loop for any base took a fifth of the time of reading a file.
  bool plain_number(std::int64_t& value) {
    if (!has_word()) return false;
    constexpr int safe_digits = std::numeric_limits<std::int64_t>::digits10;
    const bool negative = *at_ == '-';
    const char* digits = at_ + (negative ? 1 : 0);
    const char* stop = digits;
    std::uint64_t size = 0;
    for (; *stop >= '0' && *stop <= '9'; ++stop) size = size * 10 + (*stop - '0');
    value = static_cast<std::int64_t>(negative ? -size : size);
    return stop > digits && stop - digits <= safe_digits && take_word_up_to(stop);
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

  bool take_word_up_to(const char* stop) {
    if (!ends_word(*stop)) return false;
    at_ = stop;
    return true;
  }

  const char* at_;
  const char* end_;
  std::int64_t line_;
};

}  // namespace spgrad::detail::io
