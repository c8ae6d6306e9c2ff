#include "io/matrix_market/mtx_entries.hpp"

#include <array>
#include <complex>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "io/holds.hpp"
#include "io/limits.hpp"
#include "io/matrix_market/numbers.hpp"
#include "io/matrix_market/scanner.hpp"
#include "io/streams/bad_input.hpp"

namespace spgrad::detail::io {
namespace {

// How many numbers every entry of the block has; 0 if they differ, or if a word is something else.
std::int64_t numbers_per_entry(const LineBlock& block) try {
  std::int64_t usual = 0;
  for (Scanner scanner(block); !scanner.done(); scanner.next_line()) {
    std::int64_t count = 0;
    for (; scanner.has_word(); ++count) parse_real(scanner.word(), scanner.line());
    if (usual == 0) usual = count;
    if (count != 0 && count != usual) return 0;
  }
  return usual;
} catch (const BadInput&) {
  return 0;
}

// Where the entries agree with each other from the first on, the field that they have.
std::optional<std::string_view> field_of_entries(const LineBlock& block, const MtxHeader& header) {
  if (block.first_line != header.size_line + 1) return std::nullopt;
  std::int64_t indices = header.object == Object::matrix ? 2 : 1;
  if (header.format == Format::array) indices = 0;
  const std::int64_t numbers = numbers_per_entry(block);
  const std::int64_t values = numbers - indices;
  if (numbers == 0 || values < 0 || values > 2) return std::nullopt;
  // Two columns that are typed row by row look like complex numbers.
  if (header.format == Format::array && values == 2 && header.cols == 2) return std::nullopt;
  constexpr std::array<std::string_view, 3> fields{"pattern", "real", "complex"};
  return fields[values];
}

// All that is not the usual case: odd spellings, and errors. It is kept out of the loop below, and
// given no scanner, so that the scanner can live in registers.
struct Unusual {
  const LineBlock& block;
  const MtxHeader& header;
  DType dtype;

  [[gnu::noinline]] std::int64_t index(std::string_view word, std::string_view axis,
                                       std::int64_t line) const {
    if (word.empty()) reject_layout("ends early", line);
    const auto position = parse_integer(word, line);
    if (!position) reject_layout(fmt::format("has {} for its {} index", excerpt(word), axis), line);
    return *position;
  }

  template <class Number>
  [[gnu::noinline]] Number number(std::string_view word, std::int64_t line) const {
    if (word.empty()) reject_count("ends early", line);
    std::optional<Number> parsed;
    if constexpr (std::is_integral_v<Number>) {
      parsed = parse_integer(word, line);
    } else {
      parsed = parse_real(word, line);
    }
    if (!parsed) reject_value(excerpt(word), parse_real(word, line).has_value(), line);
    return *parsed;
  }

  [[noreturn, gnu::noinline]] void reject_index(std::int64_t position, std::string_view axis,
                                                std::int64_t extent, std::int64_t line) const {
    if (position == 0) {
      reject(line,
             "the {} index is 0, but Matrix Market counts from 1; if the file is 0-based, add 1 "
             "to every index",
             axis);
    }
    reject(line,
           "the {0} index {1} is outside the {2} {0}s that line {3} declares; correct one of the "
           "two lines, and check that rows come before columns",
           axis, position, extent, header.size_line);
  }

  [[noreturn, gnu::noinline]] void reject_extra(std::string_view word, std::int64_t line) const {
    reject_count("goes on with " + excerpt(word), line);
  }

  [[noreturn, gnu::noinline]] void reject_imaginary(double part, std::int64_t line) const {
    reject(line, "{} can't hold the imaginary part {}; ask for a complex dtype", name(dtype), part);
  }

  template <class Number>
  [[noreturn, gnu::noinline]] void reject_number(Number value, std::int64_t line) const {
    reject_value(fmt::format("'{}'", value), true, line);
  }

  [[noreturn]] void reject_value(const std::string& shown, bool fits_float64,
                                 std::int64_t line) const {
    std::string_view remedy = "ask for float64";
    if (header.field == Field::complex || is_complex(dtype)) remedy = "ask for complex128";
    if (dtype == DType::int32) remedy = "ask for int64 or a floating dtype";
    if (dtype == DType::int64 && header.field == Field::integer) {
      remedy = "write 'real' for 'integer' in the banner, or ask for float64";
    }
    if (!fits_float64) remedy = "no dtype can, so scale the matrix";
    reject(line, "{} can't hold the value {}; {}", name(dtype), shown, remedy);
  }

  // For an entry with too few values or too many.
  [[noreturn]] void reject_count(const std::string& problem, std::int64_t line) const {
    const auto field = field_of_entries(block, header);
    if (!field) reject_layout(problem, line);
    constexpr std::array<std::string_view, 4> names{"real", "integer", "complex", "pattern"};
    reject(line,
           "the banner is wrong: its field '{}' calls for '{}' on each line, but this entry {}, "
           "and any that follow are like it; write '{}' in the banner",
           names[static_cast<std::size_t>(header.field)], layout(), problem, *field);
  }

  [[noreturn]] void reject_layout(const std::string& problem, std::int64_t line) const {
    reject(line,
           "the entry {}, but the banner calls for '{}' on each line; correct the line, or the "
           "banner's format and field",
           problem, layout());
  }

  std::string layout() const {
    std::string words;
    if (header.format == Format::coordinate) {
      words = header.object == Object::matrix ? " row column" : " row";
    }
    if (header.field != Field::pattern) {
      words += header.field == Field::complex ? " real imaginary" : " value";
    }
    return words.substr(1);
  }
};

// The file counts from 1, and the result from 0.
std::int32_t take_index(Scanner& scanner, std::string_view axis, std::int64_t extent,
                        const Unusual& unusual) {
  std::int64_t position = 0;
  if (!scanner.plain_index(position)) {
    position = unusual.index(scanner.word(), axis, scanner.line());
  }
  if (position < 1 || position > extent) {
    unusual.reject_index(position, axis, extent, scanner.line());
  }
  return static_cast<std::int32_t>(position - 1);
}

template <class Number>
Number take_number(Scanner& scanner, const Unusual& unusual) {
  Number number = 0;
  if (!scanner.plain_number(number)) {
    number = unusual.number<Number>(scanner.word(), scanner.line());
  }
  if (!holds(unusual.dtype, number)) unusual.reject_number(number, scanner.line());
  return number;
}

template <class V>
V take_value(Scanner& scanner, Field field, const Unusual& unusual) {
  using Part = std::conditional_t<std::is_integral_v<V>, V, double>;
  if (field == Field::pattern) return V{1};
  const auto real = take_number<Part>(scanner, unusual);
  if (field != Field::complex) return real;
  const auto imaginary = take_number<Part>(scanner, unusual);
  if constexpr (std::is_same_v<V, Part>) {
    if (imaginary != 0) unusual.reject_imaginary(static_cast<double>(imaginary), scanner.line());
    return real;
  } else {
    return {real, imaginary};
  }
}

// Moves past comments and blank lines, and returns their size.
std::size_t skip_comments(Scanner& scanner) {
  const std::size_t before = scanner.rest().size();
  // A copy looks ahead, so that the indentation of an entry doesn't count.
  for (Scanner ahead = scanner; !ahead.done() && !ahead.has_word(); scanner = ahead) {
    ahead.next_line();
  }
  return before - scanner.rest().size();
}

}  // namespace

template <class V>
[[gnu::flatten]] void parse_mtx_entries(const LineBlock& block, const MtxHeader& header,
                                        DType dtype, const FileLimits& limits,
                                        BlockEntries<V>& entries) {
  Scanner scanner(block);
  entries.count = 0;
  entries.leading_comment_bytes = skip_comments(scanner);
  entries.trailing_comment_bytes = 0;
  entries.lines.clear();
  entries.lines.start_run(0, scanner.line());
  entries.rows.resize(block.line_count);
  entries.cols.resize(block.line_count);
  entries.values.resize(block.line_count);

  const Unusual unusual{block, header, dtype};
  for (std::size_t e = 0; !scanner.done();) {
    if (header.format == Format::coordinate) {
      entries.rows[e] = take_index(scanner, "row", header.rows, unusual);
      entries.cols[e] =
          header.object == Object::matrix ? take_index(scanner, "column", header.cols, unusual) : 0;
    }
    entries.values[e] = take_value<V>(scanner, header.field, unusual);
    if (scanner.has_word()) unusual.reject_extra(scanner.word(), scanner.line());
    entries.count = ++e;
    scanner.next_line();

    if (const std::size_t bytes = skip_comments(scanner); bytes > 0) {
      check_comments(bytes, scanner.line() - 1, limits);
      entries.lines.start_run(e, scanner.line());
      if (scanner.done()) entries.trailing_comment_bytes = bytes;
    }
  }
}

template void parse_mtx_entries(const LineBlock&, const MtxHeader&, DType, const FileLimits&,
                                BlockEntries<std::int64_t>&);
template void parse_mtx_entries(const LineBlock&, const MtxHeader&, DType, const FileLimits&,
                                BlockEntries<double>&);
template void parse_mtx_entries(const LineBlock&, const MtxHeader&, DType, const FileLimits&,
                                BlockEntries<std::complex<double>>&);

}  // namespace spgrad::detail::io
