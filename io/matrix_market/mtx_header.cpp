#include "io/matrix_market/mtx_header.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "io/limits.hpp"
#include "io/matrix_market/numbers.hpp"
#include "io/matrix_market/scanner.hpp"
#include "io/streams/bad_input.hpp"
#include "io/streams/content.hpp"

namespace spgrad::detail::io {
namespace {

constexpr std::string_view banner_example = "'%%MatrixMarket matrix coordinate real general'";

template <class Enum, std::size_t count>
using Keywords = std::array<std::pair<std::string_view, Enum>, count>;

constexpr Keywords<Object, 2> object_words{
    {{"matrix", Object::matrix}, {"vector", Object::vector}}};
constexpr Keywords<Format, 2> format_words{
    {{"coordinate", Format::coordinate}, {"array", Format::array}}};
constexpr Keywords<Field, 6> field_words{{{"real", Field::real},
                                          {"double", Field::real},
                                          {"integer", Field::integer},
                                          {"unsigned-integer", Field::integer},
                                          {"complex", Field::complex},
                                          {"pattern", Field::pattern}}};
constexpr Keywords<Symmetry, 4> symmetry_words{{{"general", Symmetry::general},
                                                {"symmetric", Symmetry::symmetric},
                                                {"skew-symmetric", Symmetry::skew_symmetric},
                                                {"hermitian", Symmetry::hermitian}}};

template <class Enum, std::size_t count>
std::string_view word_for(Enum value, const Keywords<Enum, count>& choices) {
  return std::ranges::find(choices, value, &std::pair<std::string_view, Enum>::second)->first;
}

template <class Enum, std::size_t count>
Enum keyword(Scanner& scanner, std::string_view role, const Keywords<Enum, count>& choices) {
  const std::string_view word = scanner.word();
  std::string names;
  for (const auto& [name, value] : choices) {
    if (spells(word, name)) return value;
    if (!names.empty()) names += ", ";
    names += name;
  }
  reject(scanner.line(), "the banner's {} is {}; write one of {}, as in {}", role,
         word.empty() ? "missing" : excerpt(word), names, banner_example);
}

[[noreturn]] void reject_without_banner(std::int64_t line, std::string_view evidence) {
  reject_format(line, evidence,
                fmt::format("convert it to one of those, or if it is Matrix Market, start it with "
                            "a line like {}",
                            banner_example));
}

// Empty for a blank line or a comment.
std::optional<MtxHeader> parse_banner(Scanner& scanner) {
  const bool is_comment = !scanner.has_word();
  const std::string_view line = scanner.rest();
  // Prose may name the format too, and an old banner may be commented out.
  if (scanner.rest().starts_with("% ") || scanner.rest().starts_with("%%%")) return std::nullopt;
  scanner.enter_comment();
  const std::string_view first = scanner.word();
  constexpr std::string_view format_name = "matrixmarket";
  if (!spells(first.substr(0, format_name.size()), format_name)) {
    if (is_comment) return std::nullopt;
    const bool is_number = first.find_first_not_of("0123456789") == std::string_view::npos;
    reject_without_banner(
        scanner.line(),
        is_number ? fmt::format("it has the number {} before any banner", excerpt(first))
                  : fmt::format("it starts with {}", excerpt(line.substr(0, line.find('\n')))));
  }
  if (first.size() > format_name.size()) {
    reject(scanner.line(),
           "the banner starts with {}; put plain blanks between its words, as in {}",
           excerpt(first), banner_example);
  }

  MtxHeader header;
  header.object = keyword(scanner, "object", object_words);
  header.format = keyword(scanner, "format", format_words);
  header.field = keyword(scanner, "field", field_words);
  header.symmetry = keyword(scanner, "symmetry", symmetry_words);
  if (scanner.has_word()) {
    reject(scanner.line(),
           "the banner goes on with {} after its symmetry; if that is a comment, start it with %",
           excerpt(scanner.word()));
  }
  if (header.format == Format::array && header.field == Field::pattern) {
    reject(scanner.line(),
           "an array holds values, so its field can't be 'pattern'; write "
           "'coordinate' if the lines hold indices, or else 'real'");
  }
  return header;
}

[[noreturn]] void reject_size_line(const MtxHeader& header, std::string_view problem) {
  const bool is_array = header.format == Format::array;
  reject(header.size_line,
         "the size line has {} numbers: this banner calls for '{}{}'; correct the line, or the "
         "banner's object and format",
         problem, header.object == Object::matrix ? "rows columns" : "length",
         is_array ? "" : " entries");
}

std::int64_t array_entries(const MtxHeader& header) {
  if (header.symmetry == Symmetry::general) return header.rows * header.cols;
  const std::int64_t below_diagonal = header.rows * (header.rows - 1) / 2;
  return below_diagonal + (header.symmetry == Symmetry::skew_symmetric ? 0 : header.rows);
}

void parse_sizes(Scanner& scanner, MtxHeader& header) {
  header.size_line = scanner.line();
  const auto size = [&](std::string_view what, std::int64_t limit) {
    if (!scanner.has_word()) reject_size_line(header, "too few");
    const std::string_view word = scanner.word();
    const auto value = parse_integer(word, scanner.line());
    if (!value || *value < 0 || *value > limit) {
      reject(scanner.line(), "the number of {} is {}; it must be a whole number from 0 to {}", what,
             excerpt(word), limit);
    }
    return *value;
  };

  constexpr std::int64_t max_extent = std::numeric_limits<std::int32_t>::max();
  header.rows = size("rows", max_extent);
  if (header.object == Object::matrix) header.cols = size("columns", max_extent);
  header.entries = header.format == Format::array
                       ? array_entries(header)
                       : size("entries", std::numeric_limits<std::int64_t>::max());
  if (scanner.has_word()) reject_size_line(header, "too many");
  if (header.symmetry != Symmetry::general && header.rows != header.cols) {
    reject(scanner.line(),
           "a matrix of {} rows and {} columns can't have the banner's symmetry; correct the "
           "sizes, or write 'general'",
           header.rows, header.cols);
  }
}

}  // namespace

MtxHeader read_mtx_header(LineReader& lines, const FileLimits& limits) {
  std::optional<MtxHeader> header;
  LineBlock block;
  std::size_t comment_bytes = 0;
  while (lines.read(block)) {
    for (Scanner scanner(block); !scanner.done();) {
      const std::size_t before = scanner.rest().size();
      if (header && scanner.has_word()) {
        parse_sizes(scanner, *header);
        scanner.next_line();
        lines.unread(scanner.rest());
        return *header;
      }
      const bool had_banner = header.has_value();
      if (!had_banner) header = parse_banner(scanner);
      scanner.next_line();
      comment_bytes += before - scanner.rest().size();
      if (header && !had_banner) comment_bytes = 0;
      check_comments(comment_bytes, scanner.line() - 1, limits);
    }
  }
  if (header) {
    reject(lines.line(), "the file ends before its size line; copy or download it again");
  }
  if (lines.line() == 0) reject(whole_file, "the file is empty; copy or download it again");
  reject_without_banner(lines.line(), "it ends without a banner");
}

std::string describe(const MtxHeader& header) {
  return fmt::format("{} {} {} {} {} {} {}", word_for(header.object, object_words),
                     word_for(header.format, format_words), word_for(header.field, field_words),
                     word_for(header.symmetry, symmetry_words), header.rows, header.cols,
                     header.entries);
}

}  // namespace spgrad::detail::io
