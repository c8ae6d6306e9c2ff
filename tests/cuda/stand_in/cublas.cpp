// cuBLAS's batched GEMM, as a host loop.
#include <cublas_v2.h>

#include "cuda/stand_in/vendor.hpp"

using namespace spgrad::stand_in;

namespace {

cublasStatus_t blas_call(const char* call, spgrad::detail::FunctionRef<void()> body) {
  const auto held = lock();
  return obeys_rules(call, body) ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

// A column-major argument that is [rows, cols] after the operation.
struct Argument {
  Argument(const char* name, const void* data, cudaDataType type, cublasOperation_t operation,
           std::int64_t rows, std::int64_t cols, std::int64_t ld, std::int64_t stride,
           std::int64_t batch) {
    require(operation == CUBLAS_OP_N || operation == CUBLAS_OP_T, "conjugation isn't modelled");
    if (operation == CUBLAS_OP_T) std::swap(rows, cols);
    require(ld >= rows, "{} has a leading dimension of {} for {} rows", name, ld, rows);
    require(stride >= 0, "{} has a negative batch stride", name);
    const Strided stored{const_cast<void*>(data), rows, cols, 1, ld, stride};
    matrix = operation == CUBLAS_OP_T ? stored.transposed() : stored;
    memory = {name, data, ((batch - 1) * stride + ld * cols) * size_of(type), size_of(type)};
  }

  Strided matrix;
  Operand memory;
};

// Unlike cuSPARSE, cuBLAS promises not to read C if beta is 0.
template <class T>
void multiply(T alpha, const Strided& a, const Strided& b, T beta, const Strided& c,
              std::int64_t batch) {
  for (std::int64_t item = 0; item < batch; ++item) {
    for (std::int64_t col = 0; col < c.cols; ++col) {
      for (std::int64_t row = 0; row < c.rows; ++row) {
        T& out = c.at<T>(item, row, col);
        out = alpha * dot<T>(a, b, item, row, col) + (beta == T{} ? T{} : beta * out);
      }
    }
  }
}

}  // namespace

extern "C" {

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  return blas_call(__func__, [&] { *handle = global<Handles<cublasHandle_t>>().create(); });
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  return blas_call(__func__, [&] { global<Handles<cublasHandle_t>>().set_stream(handle, stream); });
}

const char* cublasGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_SUCCESS ? "success" : "refused by the stand-in";
}

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int64_t m, int64_t n,
    int64_t k, const void* alpha, const void* a, cudaDataType a_type, int64_t lda,
    long long a_stride, const void* b, cudaDataType b_type, int64_t ldb, long long b_stride,
    const void* beta, void* c, cudaDataType type, int64_t ldc, long long c_stride, int64_t batch,
    cublasComputeType_t compute_type, cublasGemmAlgo_t /*algorithm*/) {
  const char* call = __func__;
  return blas_call(call, [&] {
    require(m > 0 && n > 0 && k > 0 && batch > 0, "an operand is empty");
    require(batch <= max_batch, "a batch of {} is too large", batch);
    const bool single = type == CUDA_R_32F || type == CUDA_C_32F;
    require(a_type == type && b_type == type &&
                compute_type == (single ? CUBLAS_COMPUTE_32F : CUBLAS_COMPUTE_64F),
            "the types differ");
    require(batch == 1 || c_stride >= ldc * n, "C's batch stride makes its items overlap");
    const Argument left("A", a, type, op_a, m, k, lda, a_stride, batch);
    const Argument right("B", b, type, op_b, k, n, ldb, b_stride, batch);
    const Argument out("C", c, type, CUBLAS_OP_N, m, n, ldc, c_stride, batch);
    require_apart(out.memory, left.memory);
    require_apart(out.memory, right.memory);

    visit_type(type, [&]<class T>(T) {
      submit(call, global<Handles<cublasHandle_t>>().stream_of(handle),
             {left.memory, right.memory, out.memory},
             [=, factor = host_scalar<T>(alpha), kept = host_scalar<T>(beta)] {
               multiply(factor, left.matrix, right.matrix, kept, out.matrix, batch);
             });
    });
    ++global<Counters>().products;
  });
}

}  // extern "C"
