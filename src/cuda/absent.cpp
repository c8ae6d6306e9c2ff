// What a build without the CUDA back end has in its place.
#include <spgrad/cuda.hpp>

#include "src/backend/backend.hpp"
#include "src/core/fail.hpp"

namespace spgrad {

const detail::Backend& detail::cuda_backend(int /*index*/) {
  fail<DeviceError>(
      "no GPU can be used, as spgrad was built without CUDA; build it with the CUDA 13 toolkit, or "
      "use the cpu device");
}

bool cuda_available() noexcept { return false; }

CudaStream::CudaStream(CUstream_st* stream, Device device) : device_(device), previous_(stream) {
  const detail::OpScope scope("CudaStream");
  detail::cuda_backend(device_.index());
}

CudaStream::~CudaStream() { static_cast<void>(previous_); }

void synchronize(Device device) {
  const detail::OpScope scope("synchronize");
  detail::backend_for(device);
}

}  // namespace spgrad
