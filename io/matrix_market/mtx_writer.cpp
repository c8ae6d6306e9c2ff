#include "io/matrix_market/mtx_writer.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <string_view>

#include "io/elements.hpp"
#include "io/streams/bad_input.hpp"
#include "sparse/pattern/pattern.hpp"
#include "src/core/format.hpp"
#include "src/core/numeric.hpp"

namespace spgrad::detail::io {
namespace {

// Numbers with blanks between them. std::to_chars is shortest, and ignores the locale.
class Line {
 public:
  template <class T>
  void add(T value) {
    if constexpr (is_complex_v<T>) {
      add(value.re);
      add(value.im);
    } else if constexpr (is_integer_v<T>) {
      add(value.value);
    } else if constexpr (is_half_v<T>) {
      add(widen(value));
    } else {
      char* begin = text_.data() + size_;
      char* end = std::to_chars(begin, begin + longest_number, value).ptr;
      if constexpr (std::is_same_v<T, float>) {
        // Readers parse a double and round again, which takes 7.038531e-26 to its neighbour.
        double parsed = 0;
        std::from_chars(begin, end, parsed);
        if (std::isfinite(value) && static_cast<float>(parsed) != value) return add(double{value});
      }
      *end = ' ';
      size_ = static_cast<std::size_t>(end + 1 - text_.data());
    }
  }

  void send(TextSink& out) {
    text_[size_ - 1] = '\n';
    out.write({text_.data(), size_});
    size_ = 0;
  }

 private:
  static constexpr std::size_t longest_number = 31;

  std::array<char, 4 * (longest_number + 1)> text_{};
  std::size_t size_ = 0;
};

void write_banner(TextSink& out, std::string_view format, DType dtype) {
  std::string_view field = is_complex(dtype) ? "complex" : "real";
  if (is_integer(dtype)) field = "integer";
  out.write(fmt::format("%%MatrixMarket matrix {} {} general\n", format, field));
}

}  // namespace

void write_mtx(TextSink& out, const Tensor& dense) {
  const Shape& shape = dense.shape();
  if (shape.empty() || shape.size() > 2 ||
      *std::max_element(shape.begin(), shape.end()) > INT32_MAX) {
    reject(whole_file,
           "Matrix Market holds a matrix or a vector, not the shape {}; save it as .npy", shape);
  }
  const std::int64_t rows = shape[0];
  const std::int64_t cols = shape.size() == 2 ? shape[1] : 1;
  write_banner(out, "array", dense.dtype());
  out.write(fmt::format("{} {}\n", rows, cols));
  visit_dtype(dense.dtype(), [&]<class T>(T) {
    const T* elements = elements_of<T>(dense);
    Line line;
    for (std::int64_t col = 0; col < cols && rows > 0; ++col) {
      for (std::int64_t row = 0; row < rows; ++row) {
        line.add(elements[row * cols + col]);
        line.send(out);
      }
    }
  });
}

void write_mtx(TextSink& out, const SparseParts& matrix) {
  const Pattern& pattern = *matrix.pattern;
  write_banner(out, "coordinate", matrix.values.dtype());
  out.write(fmt::format("{} {} {}\n", pattern.rows(), pattern.cols(), pattern.nnz()));
  const auto rows = pattern.row_indices();
  const auto cols = pattern.col_indices();
  visit_dtype(matrix.values.dtype(), [&]<class T>(T) {
    const T* values = elements_of<T>(matrix.values);
    Line line;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      line.add(rows[i] + 1);
      line.add(cols[i] + 1);
      line.add(values[i]);
      line.send(out);
    }
  });
}

}  // namespace spgrad::detail::io
