#include "trial.hpp"

#include <algorithm>
#include <numeric>

namespace spgrad::vendor_checks {
namespace {

Array indices(const Trial& trial, const std::vector<int>& list) {
  Array array(trial.wide_indices ? i64 : i32, std::ssize(list), trial.shift);
  array.write({list.begin(), list.end()});
  return array;
}

// Calls `index(row, length, i)` for each entry of each item, and lists the results.
template <class Index>
std::vector<int> for_entries(const Trial& trial, Index index) {
  std::vector<int> list;
  for (const std::vector<int>& lengths : trial.row_lengths) {
    for (int row = 0; row < std::ssize(lengths); ++row) {
      for (int i = 0; i < lengths[row]; ++i) list.push_back(index(row, lengths[row], i));
    }
  }
  return list;
}

std::vector<int> row_offsets(const Trial& trial) {
  std::vector<int> offsets;
  for (const std::vector<int>& lengths : trial.row_lengths) {
    offsets.push_back(0);
    std::partial_sum(lengths.begin(), lengths.end(), std::back_inserter(offsets));
  }
  return offsets;
}

const Type& sparse_type(const Trial& trial) {
  return trial.algorithm.routine == Routine::sddmm ? trial.types.out : trial.types.sparse;
}

}  // namespace

SparseOperand::SparseOperand(const Trial& trial)
    : rows(std::ssize(trial.row_lengths[0])),
      nnz(std::reduce(trial.row_lengths[0].begin(), trial.row_lengths[0].end())),
      row_of_entry(for_entries(trial, [](int row, int /*length*/, int /*i*/) { return row; })),
      column_of_entry(for_entries(trial,
                                  [&](int row, int length, int i) {
                                    const int step = trial.cols / length;
                                    return i * step + row % step;
                                  })),
      row_indices(indices(trial, trial.algorithm.coo ? row_of_entry : row_offsets(trial))),
      column_indices(indices(trial, column_of_entry)),
      values(sparse_type(trial), column_indices.size(), trial.shift) {
  const cusparseIndexType_t index = trial.wide_indices ? CUSPARSE_INDEX_64I : CUSPARSE_INDEX_32I;
  const cudaDataType type = sparse_type(trial).id;
  if (trial.algorithm.coo) {
    descriptor =
        make(cusparseCreateCoo, cusparseDestroySpMat, rows, trial.cols, nnz, row_indices.data(),
             column_indices.data(), values.data(), index, CUSPARSE_INDEX_BASE_ZERO, type);
    return;
  }
  descriptor =
      make(cusparseCreateCsr, cusparseDestroySpMat, rows, trial.cols, nnz, row_indices.data(),
           column_indices.data(), values.data(), index, index, CUSPARSE_INDEX_BASE_ZERO, type);
  if (trial.batch > 1 && trial.count_on_sparse) {
    const bool shared = trial.row_lengths.size() == 1;
    check(cusparseCsrSetStridedBatch(descriptor.get(), trial.batch, shared ? 0 : rows + 1,
                                     shared ? 0 : nnz));
  }
}

DenseOperand::DenseOperand(const Trial& trial, const Type& type, std::int64_t op_rows,
                           std::int64_t op_cols, cusparseOperation_t operation,
                           cusparseOrder_t order)
    : batch(trial.batch),
      rows(op_rows),
      cols(op_cols),
      op(operation),
      rows_are_lines((order == CUSPARSE_ORDER_ROW) == (op == CUSPARSE_OPERATION_NON_TRANSPOSE)),
      leading_dimension(std::max<std::int64_t>(rows_are_lines ? cols : rows, 1) + trial.padding),
      batch_stride((rows_are_lines ? rows : cols) * leading_dimension + trial.gap),
      array(type, batch * batch_stride, trial.shift) {
  if (trial.algorithm.routine == Routine::spmv) {
    vector = make(cusparseCreateDnVec, cusparseDestroyDnVec, rows, array.data(), type.id);
    return;
  }
  const bool is_plain = op == CUSPARSE_OPERATION_NON_TRANSPOSE;
  matrix = make(cusparseCreateDnMat, cusparseDestroyDnMat, is_plain ? rows : cols,
                is_plain ? cols : rows, leading_dimension, array.data(), type.id, order);
  if (batch > 1) check(cusparseDnMatSetStridedBatch(matrix.get(), trial.batch, batch_stride));
}

std::int64_t DenseOperand::place(std::int64_t item, std::int64_t row, std::int64_t col) const {
  return item * batch_stride +
         (rows_are_lines ? row * leading_dimension + col : col * leading_dimension + row);
}

Value DenseOperand::at(std::int64_t item, std::int64_t row, std::int64_t col) const {
  const Value value = array.written()[place(item, row, col)];
  return op == CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE ? std::conj(value) : value;
}

std::vector<std::int64_t> DenseOperand::places() const {
  std::vector<std::int64_t> list;
  for (std::int64_t item = 0; item < batch; ++item) {
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t col = 0; col < cols; ++col) list.push_back(place(item, row, col));
    }
  }
  return list;
}

}  // namespace spgrad::vendor_checks
