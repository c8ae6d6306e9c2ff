#pragma once

#include <array>
#include <bit>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <system_error>

#include "io/matrix_market/digits.hpp"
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

  // The fast paths: each takes the next word only if all of it is a number in the usual spelling.

  bool plain_index(std::int64_t& value) {
    skip_blanks();
    return short_integer(at_, value) || any_number(value);
  }

  bool plain_number(std::int64_t& value) {
    skip_blanks();
    const std::int64_t minus = *at_ == '-' ? 1 : 0;
    if (!short_integer(at_ + minus, value)) return any_number(value);
    value *= 1 - 2 * minus;  // not a branch, as signs are random
    return true;
  }

  bool plain_number(double& value) {
    skip_blanks();
    return short_real(value) || any_number(value);
  }

  // Moves past the '%' signs that come next, so that the words of a comment can be read.
  void enter_comment() {
    while (*at_ == '%') ++at_;
  }

 private:
  // \x1a is the end-of-file mark of DOS.
  static bool is_blank(char c) {
    constexpr auto bit = [](char blank) { return std::uint64_t{1} << blank; };
    constexpr std::uint64_t blanks = bit(' ') | bit('\t') | bit('\v') | bit('\f') | bit('\x1a');
    return static_cast<unsigned char>(c) <= ' ' && (blanks & bit(c)) != 0;
  }
  static bool is_digit(char c) { return c >= '0' && c <= '9'; }
  static bool ends_word(char c) { return c == '\n' || is_blank(c); }

  void skip_blanks() {
    while (is_blank(*at_)) ++at_;
  }

  template <class Number>
  bool any_number(Number& value) {
    Number parsed = 0;  // so that `value` needs no address
    const auto [stop, error] = std::from_chars(at_, end_, parsed);
    value = parsed;
    return error == std::errc{} && take_word_up_to(stop);
  }

  // Up to 8 digits.
  bool short_integer(const char* digits, std::int64_t& value) {
    if (end_ - digits < 8) return false;
    const Digits found = leading_digits(digits);
    value = static_cast<std::int64_t>(found.value);
    return found.count > 0 && take_word_up_to(digits + found.count);
  }

  // Up to 19 digits, which fit 64 bits, and an exponent of up to 3.
  bool short_real(double& value) {
    static constexpr std::array<std::uint64_t, 9> shifts{
        1, 10, 100, 1'000, 10'000, 100'000, 1'000'000, 10'000'000, 100'000'000};
    const std::uint64_t minus = *at_ == '-' ? 1 : 0;
    const char* next = at_ + minus;
    std::uint64_t digits = 0;
    std::int64_t count = 0;
    std::int64_t power = 0;
    for (; is_digit(*next); ++count) digits = 10 * digits + (*next++ - '0');
    if (*next == '.') {
      ++next;
      for (Digits found{0, 8}; found.count == 8; next += found.count) {
        if (end_ - next < 8) return false;
        found = leading_digits(next);
        digits = digits * shifts[found.count] + found.value;
        power -= found.count;
      }
      count -= power;
    }
    if (count == 0 || count > 19) return false;

    if (*next == 'e' || *next == 'E') {
      const std::int64_t sign = *++next == '-' ? -1 : 1;
      next += *next == '-' || *next == '+' ? 1 : 0;
      const char* const first = next;
      std::int64_t size = 0;
      while (is_digit(*next) && next - first < 3) size = 10 * size + (*next++ - '0');
      if (next == first) return false;
      power += sign * size;
    }
    std::uint64_t bits = 0;
    if (!powers_of_ten.scale(digits, power, bits)) return false;
    value = std::bit_cast<double>(bits | minus << 63);
    return take_word_up_to(next);
  }

  // It takes one space after the word too, so that the next is usually at hand.
  bool take_word_up_to(const char* stop) {
    if (*stop == ' ') {
      at_ = stop + 1;
    } else if (ends_word(*stop)) {
      at_ = stop;
    } else {
      return false;
    }
    return true;
  }

  const char* at_;
  const char* end_;
  std::int64_t line_;
};

}  // namespace spgrad::detail::io
