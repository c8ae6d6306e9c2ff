#pragma once

#include <cstdint>
#include <spgrad/io.hpp>
#include <string>

#include "io/matrix_market/line_reader.hpp"

namespace spgrad::detail::io {

enum class Object { matrix, vector };
enum class Format { coordinate, array };
enum class Field { real, integer, complex, pattern };
enum class Symmetry { general, symmetric, skew_symmetric, hermitian };

// The banner and the size line of a Matrix Market file.
struct MtxHeader {
  Object object = Object::matrix;
  Format format = Format::coordinate;
  Field field = Field::real;
  Symmetry symmetry = Symmetry::general;
  std::int64_t rows = 0;
  std::int64_t cols = 1;       // a vector is one column
  std::int64_t entries = 0;    // only a claim, until that many lines have been read
  std::int64_t size_line = 0;  // where the file gives these sizes
};

// Leaves `lines` just after the size line.
MtxHeader read_mtx_header(LineReader& lines, const FileLimits& limits);

// Such as "matrix coordinate real general 3 4 5".
std::string describe(const MtxHeader& header);

}  // namespace spgrad::detail::io
