// SpMM, SpMV and SDDMM as host loops, behind the limits of cuSPARSE 12.6: those that it documents,
// its known faults, and the worst case of what it leaves unsaid.
#include <cusparse.h>

#include <algorithm>
#include <cstring>

#include "cuda/stand_in/descriptors.hpp"
#include "cuda/stand_in/machine.hpp"
#include "cuda/stand_in/vendor.hpp"

using namespace spgrad::stand_in;

namespace {

// SpMM misbehaves on pointers with less. Rows and batch items may need it too.
constexpr std::int64_t alignment = 16;
// Past this SpMM overflows its launch grid, and SDDMM may.
constexpr std::int64_t max_columns = std::int64_t{65'535} * 16;

// Before CUDA 13.1, 32-bit indices fail somewhere short of 2^31.
std::int64_t max_narrow_nnz() {
  return cusparse_version() < std::tuple(12, 7, 2) ? 1 << 30 : INT32_MAX;
}

Handles<cusparseHandle_t>& handles() { return global<Handles<cusparseHandle_t>>(); }

// A sparse argument, copied so that the descriptor may change or go once the call returns.
struct Sparse : SparseShadow {
  explicit Sparse(const SparseShadow& shadow) : SparseShadow(shadow) {
    require(rows > 0 && cols > 0 && nnz > 0, "the sparse matrix is empty");
    require(base == CUSPARSE_INDEX_BASE_ZERO, "indices must count from 0");
    require(index_type == CUSPARSE_INDEX_64I ||
                (index_type == CUSPARSE_INDEX_32I && nnz <= max_narrow_nnz()),
            "the indices are too narrow");
    require(batch <= max_batch, "a batch of {} is too large", batch);
    require(offsets_stride == 0, "the batch stride of the offsets may be ignored");
    require(entries_stride * std::min(index_size(), size_of(type)) % alignment == 0,
            "the sparse matrix's batch stride is not a multiple of {} bytes", alignment);
  }

  std::int64_t index_size() const { return index_type == CUSPARSE_INDEX_64I ? 8 : 4; }
  std::int64_t entries() const { return (batch - 1) * entries_stride + nnz; }
  Operand offsets_memory() const {
    return {"the offsets", offsets, (rows + 1) * index_size(), alignment};
  }
  Operand columns_memory() const {
    return {"the columns", columns, entries() * index_size(), alignment};
  }
  Operand values_memory() const {
    return {"the values", values, entries() * size_of(type), alignment};
  }

  std::int64_t index(const void* array, std::int64_t i) const {
    return index_size() == 8 ? static_cast<const std::int64_t*>(array)[i]
                             : static_cast<const std::int32_t*>(array)[i];
  }

  // Calls visit(row, column, value) for each entry of an item. The real library checks no index.
  template <class T, class Visit>
  void for_each_entry(std::int64_t item, const Visit& visit) const {
    require(index(offsets, 0) == 0 && index(offsets, rows) == nnz, "the offsets don't span nnz");
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::int64_t begin = index(offsets, row);
      const std::int64_t end = index(offsets, row + 1);
      require(begin <= end && end <= nnz, "the offsets of row {} are out of order", row);
      std::int64_t previous = -1;
      for (std::int64_t e = begin; e < end; ++e) {
        const std::int64_t at = item * entries_stride + e;
        const std::int64_t column = index(columns, at);
        require(column > previous && column < cols,
                "the columns of row {} are unsorted, repeated or out of range", row);
        visit(row, previous = column, static_cast<T*>(values)[at]);
      }
    }
  }
};

// A dense argument, likewise.
struct Dense : DenseShadow {
  Dense(const char* name, const void* descriptor, cusparseOperation_t operation)
      : DenseShadow(dense_shadow(descriptor)) {
    const std::int64_t size = size_of(type);
    require(rows > 0 && cols > 0, "{} is empty", name);
    require(is_vector || leading_dimension * size % alignment == 0,
            "{}'s leading dimension is not a multiple of {} bytes", name, alignment);
    require(batch_stride * size % alignment == 0, "{}'s batch stride is not a multiple of {} bytes",
            name, alignment);
    require(operation != CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE, "conjugation may be refused");

    lines = by_row() ? Strided{values, rows, cols, leading_dimension, 1, batch_stride}
                     : Strided{values, cols, rows, leading_dimension, 1, batch_stride};
    matrix =
        by_row() == (operation == CUSPARSE_OPERATION_NON_TRANSPOSE) ? lines : lines.transposed();
    // The last line's padding counts.
    const std::int64_t count = (batch - 1) * batch_stride + lines.rows * leading_dimension;
    memory = {name, values, count * size, alignment};
  }

  bool by_row() const { return order == CUSPARSE_ORDER_ROW; }

  Strided lines;   // as it lies in memory
  Strided matrix;  // after the operation
  Operand memory;
};

// SpMM and SpMV. The old output is scaled even by 0, which keeps a NaN, and its padding is lost.
template <class T>
void multiply(T alpha, const Sparse& a, const Dense& b, T beta, const Dense& c) {
  for (std::int64_t item = 0; item < c.batch; ++item) {
    for (std::int64_t line = 0; line < c.lines.rows; ++line) {
      T* elements = &c.lines.at<T>(item, line, 0);
      for (std::int64_t i = 0; i < c.lines.cols; ++i) elements[i] *= beta;
      std::memset(static_cast<void*>(elements + c.lines.cols), poison,
                  (c.leading_dimension - c.lines.cols) * sizeof(T));
    }
    a.for_each_entry<T>(item, [&](std::int64_t row, std::int64_t k, T value) {
      const T factor = alpha * value;
      for (std::int64_t col = 0; col < c.matrix.cols; ++col) {
        c.matrix.at<T>(item, row, col) += factor * b.matrix.at<T>(item, k, col);
      }
    });
  }
}

template <class T>
void sample(T alpha, const Dense& a, const Dense& b, T beta, const Sparse& c) {
  for (std::int64_t item = 0; item < c.batch; ++item) {
    c.for_each_entry<T>(item, [&](std::int64_t row, std::int64_t col, T& value) {
      value = alpha * dot<T>(a.matrix, b.matrix, item, row, col) + beta * value;
    });
  }
}

// The checked arguments of a routine, which its size query shares.
class Product {
 public:
  // The dense arguments are B and C of SpMM and SpMV, and A and B of SDDMM.
  Product(bool sampled, cusparseHandle_t handle, cusparseConstSpMatDescr_t descriptor,
          const Dense& first, const Dense& second, cudaDataType type, int algorithm)
      : sampled_(sampled),
        stream_(handles().stream_of(handle)),
        shadow_(sparse_shadow(descriptor)),
        sparse_(shadow_),
        first_(first),
        second_(second) {
    require(sparse_.type == type && first.type == type && second.type == type, "the types differ");
    require(first.batch == sparse_.batch && second.batch == sparse_.batch,
            "the batch counts differ: {}, {} and {}", sparse_.batch, first.batch, second.batch);
    require(sparse_.batch == 1 || (sampled ? sparse_.entries_stride : second.batch_stride) != 0,
            "the output's batch stride is 0");
    require(first.order == second.order, "the dense operands differ in order");
    const Strided& by_row = sampled ? first.matrix : second.matrix;
    const Strided by_column = sampled ? second.matrix.transposed() : first.matrix;
    require(by_row.rows == sparse_.rows && by_column.rows == sparse_.cols &&
                by_row.cols == by_column.cols,
            "the shapes don't match");
    require(by_row.cols <= max_columns, "{} columns are too many", by_row.cols);

    workspace_size_ = 64 + sparse_.rows + by_row.cols + sparse_.batch;
    kind_ =
        fmt::format("{} by algorithm {}, {} columns, batch {}, strides {} and {}",
                    sampled           ? "SDDMM"
                    : first.is_vector ? "SpMV"
                                      : "SpMM",
                    algorithm, by_row.cols, sparse_.batch, by_row.row_stride, by_column.row_stride);
  }

  std::size_t query_size() {
    if (shadow_.sized_for.empty()) shadow_.sized_for = kind_;
    require_sized();
    return workspace_size_;
  }

  void preprocess(const char* call, void* workspace) {
    submit(call, stream_, {sparse_.offsets_memory(), sparse_.columns_memory(), bind(workspace)},
           scribble_on(workspace));
  }

  void run(const char* call, const void* alpha, const void* beta, void* workspace) {
    const Operand values = sparse_.values_memory();
    require_apart(sampled_ ? values : second_.memory, first_.memory);
    require_apart(values, second_.memory);
    visit_type(sparse_.type, [&]<class T>(T) {
      submit(
          call, stream_,
          {sparse_.offsets_memory(), sparse_.columns_memory(), values, first_.memory,
           second_.memory, bind(workspace)},
          [factor = host_scalar<T>(alpha), kept = host_scalar<T>(beta), sampled = sampled_,
           sparse = sparse_, first = first_, second = second_, scribble = scribble_on(workspace)] {
            scribble();
            if (sampled) return sample(factor, first, second, kept, sparse);
            multiply(factor, sparse, first, kept, second);
          });
    });
    ++global<Counters>().products;
  }

 private:
  void require_sized() const {
    require(shadow_.sized_for == kind_, "the workspace was sized for \"{}\", not \"{}\"",
            shadow_.sized_for, kind_);
  }

  // A descriptor and a workspace belong together for life.
  Operand bind(void* workspace) {
    require_sized();
    require(workspace != nullptr, "the workspace is null");
    const Operand memory{"the workspace", workspace, workspace_size_, alignment};
    const auto allocation = allocation_of(memory);
    if (!shadow_.workspace && allocation->workspace_of == 0) {
      shadow_.workspace = allocation;
      allocation->workspace_of = shadow_.serial;
    }
    require(shadow_.workspace == allocation, "the workspace is not this descriptor's own");
    require(stream_.is_after(allocation->last_used), "another stream may be using the workspace");
    return memory;
  }

  std::function<void()> scribble_on(void* workspace) const {
    return [workspace, size = workspace_size_] { std::memset(workspace, 0xa5, size); };
  }

  bool sampled_;
  Stream& stream_;
  SparseShadow& shadow_;
  Sparse sparse_;
  Dense first_, second_;
  std::int64_t workspace_size_;
  std::string kind_;
};

constexpr cusparseOperation_t plain = CUSPARSE_OPERATION_NON_TRANSPOSE;

Product spmv(cusparseHandle_t handle, cusparseOperation_t op_a, cusparseConstSpMatDescr_t a,
             cusparseConstDnVecDescr_t x, cusparseConstDnVecDescr_t y, cudaDataType type,
             cusparseSpMVAlg_t algorithm) {
  require(op_a == plain, "SpMV with a transposed matrix has a rare fault");
  require(algorithm == CUSPARSE_SPMV_ALG_DEFAULT || algorithm == CUSPARSE_SPMV_CSR_ALG1 ||
              algorithm == CUSPARSE_SPMV_CSR_ALG2,
          "the algorithm is not for CSR");
  return {false, handle, a, {"x", x, plain}, {"y", y, plain}, type, algorithm};
}

Product spmm(cusparseHandle_t handle, cusparseOperation_t op_a, cusparseOperation_t op_b,
             cusparseConstSpMatDescr_t a, cusparseConstDnMatDescr_t b, cusparseConstDnMatDescr_t c,
             cudaDataType type, cusparseSpMMAlg_t algorithm) {
  require(op_a == plain, "a transposed matrix isn't modelled");
  require(algorithm == CUSPARSE_SPMM_ALG_DEFAULT || algorithm == CUSPARSE_SPMM_CSR_ALG1 ||
              algorithm == CUSPARSE_SPMM_CSR_ALG2 ||
              (algorithm == CUSPARSE_SPMM_CSR_ALG3 && sparse_shadow(a).batch == 1),
          "the algorithm is not for CSR, or not for batches");
  return {false, handle, a, {"B", b, op_b}, {"C", c, plain}, type, algorithm};
}

Product sddmm(cusparseHandle_t handle, cusparseOperation_t op_a, cusparseOperation_t op_b,
              cusparseConstDnMatDescr_t a, cusparseConstDnMatDescr_t b, cusparseConstSpMatDescr_t c,
              cudaDataType type, cusparseSDDMMAlg_t algorithm) {
  return {true, handle, c, {"A", a, op_a}, {"B", b, op_b}, type, algorithm};
}

}  // namespace

extern "C" {

cusparseStatus_t cusparseGetProperty(libraryPropertyType type, int* value) {
  const auto [major, minor, patch] = cusparse_version();
  *value = type == MAJOR_VERSION ? major : type == MINOR_VERSION ? minor : patch;
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseCreate(cusparseHandle_t* handle) {
  return sparse_call(__func__, [&] { *handle = handles().create(); });
}

cusparseStatus_t cusparseDestroy(cusparseHandle_t handle) {
  return sparse_call(__func__, [&] { handles().destroy(handle); });
}

cusparseStatus_t cusparseSetStream(cusparseHandle_t handle, cudaStream_t stream) {
  return sparse_call(__func__, [&] { handles().set_stream(handle, stream); });
}

cusparseStatus_t cusparseSpMV_bufferSize(cusparseHandle_t handle, cusparseOperation_t op_a,
                                         const void* /*alpha*/, cusparseConstSpMatDescr_t a,
                                         cusparseConstDnVecDescr_t x, const void* /*beta*/,
                                         cusparseDnVecDescr_t y, cudaDataType type,
                                         cusparseSpMVAlg_t algorithm, size_t* size) {
  return sparse_call(__func__,
                     [&] { *size = spmv(handle, op_a, a, x, y, type, algorithm).query_size(); });
}

cusparseStatus_t cusparseSpMV_preprocess(cusparseHandle_t handle, cusparseOperation_t op_a,
                                         const void* /*alpha*/, cusparseConstSpMatDescr_t a,
                                         cusparseConstDnVecDescr_t x, const void* /*beta*/,
                                         cusparseDnVecDescr_t y, cudaDataType type,
                                         cusparseSpMVAlg_t algorithm, void* workspace) {
  const char* call = __func__;
  return sparse_call(
      call, [&] { spmv(handle, op_a, a, x, y, type, algorithm).preprocess(call, workspace); });
}

cusparseStatus_t cusparseSpMV(cusparseHandle_t handle, cusparseOperation_t op_a, const void* alpha,
                              cusparseConstSpMatDescr_t a, cusparseConstDnVecDescr_t x,
                              const void* beta, cusparseDnVecDescr_t y, cudaDataType type,
                              cusparseSpMVAlg_t algorithm, void* workspace) {
  const char* call = __func__;
  return sparse_call(call, [&] {
    spmv(handle, op_a, a, x, y, type, algorithm).run(call, alpha, beta, workspace);
  });
}

cusparseStatus_t cusparseSpMM_bufferSize(cusparseHandle_t handle, cusparseOperation_t op_a,
                                         cusparseOperation_t op_b, const void* /*alpha*/,
                                         cusparseConstSpMatDescr_t a, cusparseConstDnMatDescr_t b,
                                         const void* /*beta*/, cusparseDnMatDescr_t c,
                                         cudaDataType type, cusparseSpMMAlg_t algorithm,
                                         size_t* size) {
  return sparse_call(
      __func__, [&] { *size = spmm(handle, op_a, op_b, a, b, c, type, algorithm).query_size(); });
}

cusparseStatus_t cusparseSpMM_preprocess(cusparseHandle_t handle, cusparseOperation_t op_a,
                                         cusparseOperation_t op_b, const void* /*alpha*/,
                                         cusparseConstSpMatDescr_t a, cusparseConstDnMatDescr_t b,
                                         const void* /*beta*/, cusparseDnMatDescr_t c,
                                         cudaDataType type, cusparseSpMMAlg_t algorithm,
                                         void* workspace) {
  const char* call = __func__;
  return sparse_call(call, [&] {
    spmm(handle, op_a, op_b, a, b, c, type, algorithm).preprocess(call, workspace);
  });
}

cusparseStatus_t cusparseSpMM(cusparseHandle_t handle, cusparseOperation_t op_a,
                              cusparseOperation_t op_b, const void* alpha,
                              cusparseConstSpMatDescr_t a, cusparseConstDnMatDescr_t b,
                              const void* beta, cusparseDnMatDescr_t c, cudaDataType type,
                              cusparseSpMMAlg_t algorithm, void* workspace) {
  const char* call = __func__;
  return sparse_call(call, [&] {
    spmm(handle, op_a, op_b, a, b, c, type, algorithm).run(call, alpha, beta, workspace);
  });
}

cusparseStatus_t cusparseSDDMM_bufferSize(cusparseHandle_t handle, cusparseOperation_t op_a,
                                          cusparseOperation_t op_b, const void* /*alpha*/,
                                          cusparseConstDnMatDescr_t a, cusparseConstDnMatDescr_t b,
                                          const void* /*beta*/, cusparseSpMatDescr_t c,
                                          cudaDataType type, cusparseSDDMMAlg_t algorithm,
                                          size_t* size) {
  return sparse_call(
      __func__, [&] { *size = sddmm(handle, op_a, op_b, a, b, c, type, algorithm).query_size(); });
}

cusparseStatus_t cusparseSDDMM_preprocess(cusparseHandle_t handle, cusparseOperation_t op_a,
                                          cusparseOperation_t op_b, const void* /*alpha*/,
                                          cusparseConstDnMatDescr_t a, cusparseConstDnMatDescr_t b,
                                          const void* /*beta*/, cusparseSpMatDescr_t c,
                                          cudaDataType type, cusparseSDDMMAlg_t algorithm,
                                          void* workspace) {
  const char* call = __func__;
  return sparse_call(call, [&] {
    sddmm(handle, op_a, op_b, a, b, c, type, algorithm).preprocess(call, workspace);
  });
}

cusparseStatus_t cusparseSDDMM(cusparseHandle_t handle, cusparseOperation_t op_a,
                               cusparseOperation_t op_b, const void* alpha,
                               cusparseConstDnMatDescr_t a, cusparseConstDnMatDescr_t b,
                               const void* beta, cusparseSpMatDescr_t c, cudaDataType type,
                               cusparseSDDMMAlg_t algorithm, void* workspace) {
  const char* call = __func__;
  return sparse_call(call, [&] {
    sddmm(handle, op_a, op_b, a, b, c, type, algorithm).run(call, alpha, beta, workspace);
  });
}

}  // extern "C"
