#include "io/matrix_market/mtx_entries.hpp"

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
  if (values == 0) return "pattern";
  return values == 1 ? "real" : "complex";
}

std::string_view keyword_of(Field field) {
  if (field == Field::pattern) return "pattern";
  if (field == Field::complex) return "complex";
  return field == Field::integer ? "integer" : "real";
}

// Takes the words of an entry from a scanner, and rejects what is wrong with them.
class EntryParser {
 public:
  EntryParser(Scanner& scanner, const LineBlock& block, const MtxHeader& header, DType dtype)
      : scanner_(scanner), block_(block), header_(header), dtype_(dtype) {}

  // The file counts from 1, and the result from 0.
  std::int32_t index(std::string_view axis, std::int64_t extent) {
    std::int64_t position = 0;
    if (!scanner_.plain_index(position)) position = unusual_index(axis);
    if (position < 1 || position > extent) reject_index(position, axis, extent);
    return static_cast<std::int32_t>(position - 1);
  }

  template <class V>
  V value() {
    using Part = std::conditional_t<std::is_integral_v<V>, V, double>;
    if (header_.field == Field::pattern) return V{1};
    const auto real = number<Part>();
    if (header_.field != Field::complex) return real;
    const auto imaginary = number<Part>();
    if constexpr (std::is_same_v<V, Part>) {
      if (imaginary == 0) return real;
      reject(line(), "{} can't hold the imaginary part {}; ask for a complex dtype", name(dtype_),
             static_cast<double>(imaginary));
    } else {
      return {real, imaginary};
    }
  }

  void end_line() {
    if (scanner_.has_word()) reject_count("goes on with " + excerpt(scanner_.word()));
    scanner_.next_line();
  }

 private:
  std::int64_t line() const { return scanner_.line(); }

  template <class Number>
  Number number() {
    Number parsed = 0;
    if (!scanner_.plain_number(parsed)) parsed = unusual_number<Number>();
    if (!holds(dtype_, parsed)) reject_value(fmt::format("'{}'", parsed), true);
    return parsed;
  }

  [[gnu::noinline]] std::int64_t unusual_index(std::string_view axis) {
    const std::string_view word = scanner_.word();
    if (word.empty()) reject_layout("ends early");
    const auto position = parse_integer(word, line());
    if (!position) reject_layout(fmt::format("has {} for its {} index", excerpt(word), axis));
    return *position;
  }

  template <class Number>
  [[gnu::noinline]] Number unusual_number() {
    const std::string_view word = scanner_.word();
    if (word.empty()) reject_count("ends early");
    std::optional<Number> parsed;
    if constexpr (std::is_integral_v<Number>) {
      parsed = parse_integer(word, line());
    } else {
      parsed = parse_real(word, line());
    }
    if (!parsed) reject_value(excerpt(word), parse_real(word, line()).has_value());
    return *parsed;
  }

  [[noreturn, gnu::noinline]] void reject_index(std::int64_t position, std::string_view axis,
                                                std::int64_t extent) const {
    if (position == 0) {
      reject(line(),
             "the {} index is 0, but Matrix Market counts from 1; if the file is 0-based, add 1 "
             "to every index",
             axis);
    }
    reject(line(),
           "the {0} index {1} is outside the {2} {0}s that line {3} declares; correct one of the "
           "two lines, and check that rows come before columns",
           axis, position, extent, header_.size_line);
  }

  [[noreturn, gnu::noinline]] void reject_value(const std::string& shown, bool fits_float64) const {
    std::string_view remedy = "ask for float64";
    if (header_.field == Field::complex || is_complex(dtype_)) remedy = "ask for complex128";
    if (dtype_ == DType::int32) remedy = "ask for int64 or a floating dtype";
    if (dtype_ == DType::int64 && header_.field == Field::integer) {
      remedy = "write 'real' for 'integer' in the banner, or ask for float64";
    }
    if (!fits_float64) remedy = "no dtype can, so scale the matrix";
    reject(line(), "{} can't hold the value {}; {}", name(dtype_), shown, remedy);
  }

  // For an entry with too few values or too many.
  [[noreturn, gnu::noinline]] void reject_count(const std::string& problem) const {
    const auto field = field_of_entries(block_, header_);
    if (!field) reject_layout(problem);
    reject(line(),
           "the banner is wrong: its field '{}' calls for '{}' on each line, but this entry {}, "
           "and any that follow are like it; write '{}' in the banner",
           keyword_of(header_.field), layout(), problem, *field);
  }

  [[noreturn]] void reject_layout(const std::string& problem) const {
    reject(line(),
           "the entry {}, but the banner calls for '{}' on each line; correct the line, or the "
           "banner's format and field",
           problem, layout());
  }

  std::string layout() const {
    std::string words;
    if (header_.format == Format::coordinate) {
      words = header_.object == Object::matrix ? " row column" : " row";
    }
    if (header_.field != Field::pattern) {
      words += header_.field == Field::complex ? " real imaginary" : " value";
    }
    return words.substr(1);
  }

  Scanner& scanner_;
  const LineBlock& block_;
  const MtxHeader& header_;
  DType dtype_;
};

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

// The usual case is inlined whole, and what is marked noinline stays out of its way.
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

  EntryParser parser(scanner, block, header, dtype);
  for (std::size_t e = 0; !scanner.done();) {
    if (header.format == Format::coordinate) {
      entries.rows[e] = parser.index("row", header.rows);
      entries.cols[e] = header.object == Object::matrix ? parser.index("column", header.cols) : 0;
    }
    entries.values[e] = parser.value<V>();
    parser.end_line();
    entries.count = ++e;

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
