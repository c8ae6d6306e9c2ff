#include "gpu.hpp"

#include <fmt/format.h>

#include <stdexcept>

namespace spgrad::cuda_handles {

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(fmt::format("CUDA reports \"{}\"", cudaGetErrorString(status)));
}

void check(cusparseStatus_t status) {
  if (status == CUSPARSE_STATUS_SUCCESS) return;
  throw std::runtime_error(fmt::format("cuSPARSE reports \"{}\"",
                                       bench::cuda::cusparse().cusparseGetErrorString(status)));
}

}  // namespace spgrad::cuda_handles

namespace spgrad::bench::cuda {

const Cusparse& cusparse() {
  static const Cusparse functions;
  return functions;
}

Gpu::Gpu()
    : stream_(make(cudaStreamCreateWithFlags, cudaStreamDestroy, cudaStreamNonBlocking)),
      start_(make(cudaEventCreateWithFlags, cudaEventDestroy, cudaEventDefault)),
      stop_(make(cudaEventCreateWithFlags, cudaEventDestroy, cudaEventDefault)),
      handle_(make(cusparse().cusparseCreate, cusparse().cusparseDestroy)) {
  check(cusparse().cusparseSetStream(handle(), stream()));
}

double Gpu::time(const std::function<void()>& work) const {
  check(cudaEventRecord(start_.get(), stream()));
  work();
  check(cudaEventRecord(stop_.get(), stream()));
  check(cudaEventSynchronize(stop_.get()));
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()));
  return milliseconds / 1000.0;
}

void Gpu::copy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind direction) const {
  check(cudaMemcpyAsync(to, from, bytes, direction, stream()));
  check(cudaStreamSynchronize(stream()));
}

}  // namespace spgrad::bench::cuda
