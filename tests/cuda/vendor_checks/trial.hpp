// The ways in which a call to cuSPARSE can vary, and the operands for each.
#pragma once

#include <optional>
#include <vector>

#include "arrays.hpp"

namespace spgrad::vendor_checks {

enum class Routine { spmm, spmv, sddmm };

struct Algorithm {
  const char* name;
  Routine routine;
  int id;
  bool coo = false;
};

struct Types {
  Type sparse = f32;
  Type dense = f32;  // the inputs that are dense
  Type out = f32;    // in SDDMM, this is the sparse matrix's type
  Type compute = f32;
};

// SpMM and SpMV compute out = op_a(sparse) op_b(right) + beta out.
// SDDMM computes sparse = op_a(left) op_b(right) + beta sparse, at the stored positions.
struct Trial {
  Algorithm algorithm;
  Types types{};
  bool wide_indices = false;
  // One list for a matrix that the batch shares; else one for each item, all with the same sum.
  std::vector<std::vector<int>> row_lengths{{3, 0, 5, 1, 12, 2, 1}};
  int cols = 12;
  std::int64_t width = 8;  // SpMM's columns, or SDDMM's inner dimension
  cusparseOperation_t op_a = CUSPARSE_OPERATION_NON_TRANSPOSE;
  cusparseOperation_t op_b = CUSPARSE_OPERATION_NON_TRANSPOSE;
  cusparseOrder_t input_order = CUSPARSE_ORDER_ROW;
  cusparseOrder_t output_order = CUSPARSE_ORDER_ROW;
  double beta = 0;
  std::optional<double> initial = 0;  // what fills the output; if empty, random numbers
  bool fractions = false;             // else the numbers are small integers, with exact sums
  int batch = 1;
  bool count_on_sparse = true;  // whether the sparse descriptor is told of the batch too
  // In elements. Padding and gaps hold NaN in an input.
  int padding = 0;  // added to the leading dimension
  int gap = 0;      // added to the batch stride
  int shift = 0;    // added to every pointer
};

// Operands are on the device and described to cuSPARSE. Their values are yet to be written.
struct SparseOperand {
  explicit SparseOperand(const Trial& trial);

  std::int64_t rows;
  std::int64_t nnz;               // of one item
  std::vector<int> row_of_entry;  // of all items
  std::vector<int> column_of_entry;
  Array row_indices;  // offsets, in CSR
  Array column_indices;
  Array values;
  Owned<cusparseSpMatDescr_t> descriptor;
};

struct DenseOperand {
  DenseOperand(const Trial& trial, const Type& type, std::int64_t op_rows, std::int64_t op_cols,
               cusparseOperation_t operation, cusparseOrder_t order);

  // Where in `array` an element of op(matrix) is, and its value as last written.
  std::int64_t place(std::int64_t item, std::int64_t row, std::int64_t col) const;
  Value at(std::int64_t item, std::int64_t row, std::int64_t col) const;
  // The places of all the elements, which leave out padding and gaps.
  std::vector<std::int64_t> places() const;

  std::int64_t batch;
  std::int64_t rows;  // of op(matrix)
  std::int64_t cols;
  cusparseOperation_t op;
  bool rows_are_lines;  // whether a row of op(matrix) is contiguous
  std::int64_t leading_dimension;
  std::int64_t batch_stride;
  Array array;
  Owned<cusparseDnMatDescr_t> matrix;
  Owned<cusparseDnVecDescr_t> vector;  // for SpMV instead
};

}  // namespace spgrad::vendor_checks
