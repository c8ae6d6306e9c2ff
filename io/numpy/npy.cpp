#include "io/numpy/npy.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <numeric>
#include <optional>
#include <system_error>
#include <vector>

#include "io/elements.hpp"
#include "io/limits.hpp"
#include "io/streams/bad_input.hpp"
#include "io/streams/content.hpp"

namespace spgrad::detail::io {
namespace {

// After its magic string and version, an .npy file describes its array in a Python dict.
struct NpyHeader {
  std::string descr;  // such as "<f4"
  bool fortran_order = false;
  Shape shape;
};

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

// Versions 1 to 3. Leaves `stream` at the first element.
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

// All that comes before the elements of a row-major array, in version 1.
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

struct Descr {
  std::endian order;
  std::string_view code;  // such as "f4"
};

Descr parse_descr(std::string_view text) {
  std::endian order = std::endian::native;
  if (text.starts_with('<')) order = std::endian::little;
  if (text.starts_with('>')) order = std::endian::big;
  if (text.find_first_of("<>|=") == 0) text.remove_prefix(1);
  if (text.starts_with('O')) {
    reject(whole_file,
           "it holds Python objects as a pickle, which can run code and is never loaded; save "
           "numbers with numpy.save, and a sparse matrix with scipy.sparse.save_npz");
  }
  return {order, text};
}

// Column-major elements are the row-major ones of the transpose.
Tensor read_column_major(Stream& stream, const ElementType& type, std::endian order, Shape shape) {
  std::reverse(shape.begin(), shape.end());
  std::vector<int> reversed(shape.size());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return read_elements(stream, type, order, shape).permute(reversed).clone();
}

}  // namespace

NpyArray read_npy(Stream& stream, const FileLimits& limits) {
  const NpyHeader header = read_npy_header(stream, limits);
  const auto [order, code] = parse_descr(header.descr);
  const ElementType* type = numpy_type(code);
  if (type == nullptr) {
    reject(whole_file,
           "no dtype here matches NumPy's {}; convert the array with astype, such as to float32 or "
           "float64, and save it again",
           excerpt(header.descr));
  }
  check_dimensions(header.shape, limits);
  const Tensor array = header.fortran_order ? read_column_major(stream, *type, order, header.shape)
                                            : read_elements(stream, *type, order, header.shape);
  stream.expect_end();
  return {array, code == "b1"};
}

std::string read_npy_word(Stream& stream, const FileLimits& limits) {
  const NpyHeader header = read_npy_header(stream, limits);
  const std::string_view code = parse_descr(header.descr).code;
  if (code.find_first_of("SU") != 0 || checked_count(header.shape) != 1) {
    reject(whole_file, "it is not one string; save the matrix with scipy.sparse.save_npz");
  }
  std::array<char, 256> bytes{};
  std::string word(bytes.data(), stream.read(bytes));
  stream.expect_end();
  // Without its zeros, ASCII is the same as bytes and as UTF-32 of either order.
  std::erase(word, '\0');
  return word;
}

NpyImage npy_image(std::span<const char> elements, DType dtype, const Shape& shape) {
  const std::string_view code = element_type(dtype).numpy;
  if (code.empty()) {
    reject(whole_file, "NumPy has no {}; convert to float32 first, which is exact", name(dtype));
  }
  const char order = std::endian::native == std::endian::little ? '<' : '>';
  return {npy_header(order + std::string(code), shape), elements};
}

NpyImage npy_image(std::string_view word) {
  return {npy_header(fmt::format("|S{}", word.size()), {}), word};
}

}  // namespace spgrad::detail::io
