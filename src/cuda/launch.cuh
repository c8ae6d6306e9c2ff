#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace spgrad::detail::cuda {

// Throws the error that a failed runtime call stands for.
void check(cudaError_t status);

// Queues body(0) ... body(count - 1), to run in any order or at once. Every kernel of ours is such
// a body, with no barrier or shared memory, so that the tests can define this to run it on the
// host.
template <class Body>
void launch(cudaStream_t stream, std::int64_t count, const Body& body);

#ifdef __CUDACC__
template <class Body>
__global__ void run_body(std::int64_t count, const __grid_constant__ Body body) {
  const std::int64_t step = std::int64_t{gridDim.x} * blockDim.x;
  for (std::int64_t i = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += step) {
    body(i);
  }
}

template <class Body>
void launch(cudaStream_t stream, std::int64_t count, const Body& body) {
  constexpr std::int64_t block = 256;
  constexpr std::int64_t max_blocks = 1 << 16;
  if (count == 0) return;
  const std::int64_t blocks = (count + block - 1) / block;
  void* arguments[] = {&count, const_cast<Body*>(&body)};
  // Unlike <<< >>>, this reports its own failure and not an earlier one of the host program's.
  check(cudaLaunchKernel(reinterpret_cast<const void*>(&run_body<Body>),
                         dim3(static_cast<unsigned>(blocks < max_blocks ? blocks : max_blocks)),
                         dim3(block), arguments, 0, stream));
}
#endif

}  // namespace spgrad::detail::cuda
