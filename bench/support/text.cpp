#include "text.hpp"

#include <fmt/format.h>

#include <bit>
#include <cstdint>
#include <vector>

namespace spgrad::bench {
namespace {

std::vector<std::string_view> split_characters(std::string_view text) {
  const auto continues = [](unsigned char byte) { return (byte & 0xc0U) == 0x80U; };
  std::vector<std::string_view> characters;
  while (!text.empty()) {
    std::size_t size = 1;
    while (size < text.size() && continues(text[size])) ++size;
    characters.push_back(text.substr(0, size));
    text.remove_prefix(size);
  }
  return characters;
}

std::uint32_t code_point(std::string_view character) {
  std::uint32_t code = static_cast<unsigned char>(character.front());
  if (character.size() > 1) code &= 0x7fU >> character.size();
  for (const unsigned char byte : character.substr(1)) code = (code << 6U) | (byte & 0x3fU);
  return code;
}

bool is_well_formed(std::string_view character) {
  const auto ones = std::countl_one(static_cast<unsigned char>(character.front()));
  return character.size() == 1 ? ones == 0 : ones <= 4 && std::ssize(character) == ones;
}

bool is_printable(std::uint32_t code) {
  const auto within = [code](std::uint32_t low, std::uint32_t high) {
    return low <= code && code <= high;
  };
  const bool control = code < 0x20 || within(0x7f, 0x9f);
  const bool breaks_or_reorders = within(0x2028, 0x202e) || within(0x2066, 0x2069);
  return !control && !breaks_or_reorders && !within(0xfffe, 0xffff);
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  for (const std::string_view character : split_characters(text)) {
    if (!is_well_formed(character)) {
      result += "\ufffd";
      continue;
    }
    const std::uint32_t code = code_point(character);
    result += is_printable(code) ? std::string(character) : fmt::format("\\u{:04x}", code);
  }
  return result;
}

std::string markup(std::string_view text) {
  std::string result;
  for (const char c : text) {
    switch (c) {
      case '&':
        result += "&amp;";
        break;
      case '<':
        result += "&lt;";
        break;
      case '>':
        result += "&gt;";
        break;
      case '"':
        result += "&quot;";
        break;
      case '\'':
        result += "&#39;";
        break;
      default:
        result += c;
    }
  }
  return result;
}

std::string csv_text(std::string_view text) {
  const std::size_t first = text.find_first_not_of(' ');  // some spreadsheets trim a cell
  const bool formula = first != std::string_view::npos && text.find_first_of("=+-@") == first;
  std::string result = formula ? "\"'" : "\"";
  for (const char c : text) result.append(c == '"' ? 2 : 1, c);
  return result + '"';
}

std::size_t count_characters(std::string_view text) { return split_characters(text).size(); }

std::string shortened(std::string_view text, std::size_t characters) {
  const std::vector<std::string_view> all = split_characters(text);
  if (all.size() <= characters) return std::string(text);
  const std::size_t head = characters / 2;
  const std::size_t tail = characters - head - 1;
  std::string result;
  for (std::size_t i = 0; i < head; ++i) result += all[i];
  result += "…";
  for (std::size_t i = all.size() - tail; i < all.size(); ++i) result += all[i];
  return result;
}

std::string duration(double seconds) {
  double value = seconds * 1e6;
  const char* unit = "us";
  for (const char* larger : {"ms", "s"}) {
    if (value < 999.5) break;
    value /= 1000;
    unit = larger;
  }
  const int decimals = static_cast<int>(value < 99.95) + static_cast<int>(value < 9.995);
  return fmt::format("{:.{}f} {}", value, decimals, unit);
}

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace spgrad::bench
