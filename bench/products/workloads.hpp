// The sparse matrices to multiply: read from files, or generated.
#pragma once

#include <cstdint>
#include <optional>
#include <spgrad/sparse.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace spgrad::bench {

// Sorted CSR in plain arrays, with the 32-bit indices on which the peers are fastest.
struct Matrix {
  std::string name;
  std::int32_t rows = 0;
  std::int32_t cols = 0;
  std::vector<std::int32_t> row_offsets;
  std::vector<std::int32_t> col_indices;
  std::vector<double> values;

  std::int32_t nnz() const { return row_offsets.back(); }
};

Matrix transposed(const Matrix& a);

// Whether the matrix could be a layer's pruned weights: at least 2% filled, with 10,000 entries,
// and not square with a full diagonal, as a system of equations is.
bool looks_pruned(const Matrix& a);

std::vector<std::string> generated_names();

// Empty if that is none of the names above.
std::optional<Matrix> generated(std::string_view name);

// A loaded matrix, with values that a product can be checked on. An error names `source`.
Matrix matrix_of(const CsrTensor& stored, std::string name, std::string_view source);

}  // namespace spgrad::bench
