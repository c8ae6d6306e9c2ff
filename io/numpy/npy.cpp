#include "io/numpy/npy.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <vector>

#include "io/elements.hpp"
#include "io/limits.hpp"
#include "io/numpy/npy_header.hpp"
#include "io/streams/bad_input.hpp"

namespace spgrad::detail::io {
namespace {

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
