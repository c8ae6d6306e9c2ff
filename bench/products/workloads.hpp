// The sparse matrices to multiply: read from files, or generated.
#pragma once

#include <cstdint>
#include <string>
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

// Each source is a generated workload's name, a Matrix Market file, or a folder of such files.
std::vector<Matrix> load_workloads(const std::vector<std::string>& sources);

}  // namespace spgrad::bench
