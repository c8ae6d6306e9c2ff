#include "io/numpy/npy_header.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <system_error>

#include "io/elements.hpp"
#include "io/streams/bad_input.hpp"
#include "io/streams/content.hpp"

namespace spgrad::detail::io {
namespace {

// Of Python's literals it takes those that describe a plain array, so nothing in it nests.
class DictParser {
 public:
  explicit DictParser(std::string_view text) : rest_(text) {}

  NpyHeader parse() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    expect("{");
    while (!take("}")) {
      const std::string_view at_key = rest_;
      const std::string_view key = string();
      expect(":");
      if (key == "descr" && !descr) {
        descr = description();
      } else if (key == "fortran_order" && !fortran_order) {
        fortran_order = boolean();
      } else if (key == "shape" && !shape) {
        shape = tuple();
      } else {
        rest_ = at_key;
        reject_here("each of 'descr', 'fortran_order' and 'shape' once");
      }
      if (!next_is("}")) expect(",");
    }
    if (!descr || !fortran_order || !shape) reject_here("'descr', 'fortran_order' and 'shape'");
    skip_blanks();
    if (!rest_.empty()) reject_here("only padding");
    return {std::string(*descr), *fortran_order, *shape};
  }

 private:
  void skip_blanks() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool next_is(std::string_view token) {
    skip_blanks();
    return rest_.starts_with(token);
  }

  bool take(std::string_view token) {
    if (!next_is(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) reject_here(excerpt(token));
  }

  std::string_view string() {
    const bool is_quoted = next_is("'") || next_is("\"");
    const std::size_t close = is_quoted ? rest_.find(rest_[0], 1) : std::string_view::npos;
    if (close == std::string_view::npos) reject_here("a string");
    const std::string_view text = rest_.substr(1, close - 1);
    rest_.remove_prefix(close + 1);
    return text;
  }

  std::string_view description() {
    if (next_is("[")) {
      reject(whole_file, "it is a structured array; save each field as an array of its own");
    }
    return string();
  }

  bool boolean() {
    if (take("True")) return true;
    if (!take("False")) reject_here("True or False");
    return false;
  }

  Shape tuple() {
    Shape shape;
    expect("(");
    while (!take(")")) {
      std::int64_t extent = 0;
      const auto [stop, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (error != std::errc{} || extent < 0) reject_here("the size of a dimension");
      rest_.remove_prefix(static_cast<std::size_t>(stop - rest_.data()));
      take("L");  // Python 2's long
      shape.push_back(extent);
      checked_count(shape);
      if (!next_is(")")) expect(",");
    }
    return shape;
  }

  [[noreturn]] void reject_here(std::string_view wanted) const {
    reject(whole_file,
           "its NumPy header has {} where it should have {}; write it again with numpy.save",
           excerpt(rest_), wanted);
  }

  std::string_view rest_;
};

}  // namespace

NpyHeader read_npy_header(Stream& stream, const FileLimits& limits) {
  std::array<char, npy_magic.size() + 2> start{};
  stream.read_exactly(start, "its header");
  if (std::string_view(start.data(), npy_magic.size()) != npy_magic) {
    reject(whole_file, "it is not a NumPy array; write it with numpy.save or numpy.savez");
  }
  const int major = static_cast<unsigned char>(start[npy_magic.size()]);
  const int minor = static_cast<unsigned char>(start.back());
  if (major < 1 || major > 3 || minor != 0) {
    reject(whole_file, "it has version {}.{} of NumPy's format; save it as 1.0, 2.0 or 3.0", major,
           minor);
  }
  return DictParser(stream.read_header(major == 1 ? 2 : 4, limits)).parse();
}

std::string npy_header(std::string_view descr, const Shape& shape) {
  std::string extents;
  for (const std::int64_t extent : shape) {
    extents += fmt::format("{}{}", extents.empty() ? "" : ", ", extent);
  }
  std::string dict = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 descr, extents, shape.size() == 1 ? "," : "");
  // Padded so that the elements are aligned when the file is mapped.
  constexpr std::size_t alignment = 64;
  constexpr std::size_t before_dict = npy_magic.size() + 4;
  dict.append(alignment - 1 - (before_dict + dict.size()) % alignment, ' ');
  dict += '\n';
  const std::string version_and_length{1, 0, static_cast<char>(dict.size() & 0xff),
                                       static_cast<char>(dict.size() >> 8)};
  return std::string(npy_magic) + version_and_length + dict;
}

}  // namespace spgrad::detail::io
