#include "io/matrix_market/numbers.hpp"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <limits>
#include <string>
#include <system_error>

#include "io/streams/bad_input.hpp"

namespace spgrad::detail::io {
namespace {

// ±digits × 10^exponent, without leading or trailing zeros; so zero has no digits.
struct Decimal {
  bool negative = false;
  std::string digits;
  std::int64_t exponent = 0;

  std::int64_t whole_digits() const { return std::ssize(digits) + exponent; }
  std::string signed_digits() const { return (negative ? "-0" : "0") + digits; }
};

bool take_one_of(std::string_view& text, std::string_view choices) {
  if (text.empty() || choices.find(text.front()) == std::string_view::npos) return false;
  text.remove_prefix(1);
  return true;
}

// Whether the sign, if there is one, is a minus.
bool take_sign(std::string_view& text) {
  const bool negative = text.starts_with('-');
  take_one_of(text, "+-");
  return negative;
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

// `text` is all that follows the digits.
std::optional<std::int64_t> parse_exponent(std::string_view text, bool after_point) {
  if (text.empty()) return 0;
  // Fortran drops the letter to make room for a third digit.
  const bool bare = after_point && text.size() == 4 && (text[0] == '+' || text[0] == '-');
  if (!bare && !take_one_of(text, "eEdDqQ")) return std::nullopt;
  const bool negative = take_sign(text);
  const std::string_view digits = take_digits(text);
  if (digits.empty() || !text.empty()) return std::nullopt;

  constexpr std::int64_t beyond_any_number = std::int64_t{1} << 48;
  std::int64_t size = 0;
  for (const char digit : digits) size = std::min(size * 10 + (digit - '0'), beyond_any_number);
  return negative ? -size : size;
}

std::optional<Decimal> parse_decimal(std::string_view text) {
  Decimal number;
  number.negative = take_sign(text);
  std::string& digits = number.digits;
  digits = take_digits(text);
  const bool has_point = take_one_of(text, ".");
  const std::string_view fraction = take_digits(text);
  digits += fraction;
  const auto exponent = parse_exponent(text, has_point);
  if (digits.empty() || !exponent) return std::nullopt;

  digits.erase(0, digits.find_first_not_of('0'));
  if (digits.empty()) return number;
  const std::size_t significant = digits.find_last_not_of('0') + 1;
  const auto trailing_zeros = static_cast<std::int64_t>(digits.size() - significant);
  number.exponent = *exponent - std::ssize(fraction) + trailing_zeros;
  digits.resize(significant);
  return number;
}

template <class T>
std::optional<T> from_all_chars(std::string_view text) {
  T value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  return error == std::errc{} && stop == end ? std::optional(value) : std::nullopt;
}

std::string_view likely_cause(std::string_view word) {
  if (word.find(',') != std::string_view::npos) {
    return "if that is a decimal comma, write a point; numbers are separated by blanks alone, and "
           "their digits aren't grouped";
  }
  if (std::any_of(word.begin(), word.end(), [](char c) { return c < ' ' || c > '~'; })) {
    return "write numbers and the blanks between them in plain ASCII";
  }
  return "write numbers like 12, -0.5 or 1.5e-3 with blanks between them, and start a comment "
         "with %";
}

// A word that is no decimal can only be an infinity or a NaN.
double parse_non_finite(std::string_view word, std::int64_t line) {
  const bool plus = word.starts_with('+') && !word.starts_with("+-");
  const auto value = from_all_chars<double>(word.substr(plus ? 1 : 0));
  if (!value) reject(line, "{} is not a number; {}", excerpt(word), likely_cause(word));
  return *value;
}

}  // namespace

std::optional<double> parse_real(std::string_view word, std::int64_t line) {
  const auto number = parse_decimal(word);
  if (!number) return parse_non_finite(word, line);
  const std::string text = number->signed_digits() + 'e' + std::to_string(number->exponent);
  double value = 0;  // out of range, it becomes an infinity or a zero
  fast_float::from_chars(text.data(), text.data() + text.size(), value);
  return std::isfinite(value) ? std::optional(value) : std::nullopt;
}

std::optional<std::int64_t> parse_integer(std::string_view word, std::int64_t line) {
  const auto number = parse_decimal(word);
  if (!number) {
    parse_non_finite(word, line);
    return std::nullopt;
  }
  if (number->digits.empty()) return 0;
  constexpr int most_digits = std::numeric_limits<std::int64_t>::digits10 + 1;
  if (number->exponent < 0 || number->whole_digits() > most_digits) return std::nullopt;
  const std::string zeros(static_cast<std::size_t>(number->exponent), '0');
  return from_all_chars<std::int64_t>(number->signed_digits() + zeros);
}

}  // namespace spgrad::detail::io
