#pragma once

#include <bit>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <system_error>

#include "sparse/io/line_reader.hpp"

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
    return any_number(value);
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

  // Reads up to 8 digits as the bytes of one machine word. A loop would mispredict its end whenever
  // a number's length differs from the last one's.
  bool short_integer(const char* digits, std::int64_t& value) {
    if (std::endian::native != std::endian::little || end_ - digits < 8) return false;
    constexpr std::uint64_t each_byte = 0x0101010101010101;
    std::uint64_t bytes = 0;
    std::memcpy(&bytes, digits, 8);
    bytes ^= '0' * each_byte;
    const std::uint64_t above_nine = (bytes | (bytes + (0x80 - 10) * each_byte)) & 0x80 * each_byte;
    const int count = std::countr_zero(above_nine) / 8;
    if (count == 0) return false;
    // The digits go last, after zeros. Then neighbours merge: into 2, 4 and 8 digits.
    bytes <<= 64 - 8 * count;
    bytes = (bytes * 10 + (bytes >> 8)) & 0x00ff00ff00ff00ff;
    bytes = (bytes * 100 + (bytes >> 16)) & 0x0000ffff0000ffff;
    value = static_cast<std::int64_t>((bytes * 10000 + (bytes >> 32)) & 0xffffffff);
    return take_word_up_to(digits + count);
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
