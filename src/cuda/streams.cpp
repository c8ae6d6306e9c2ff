// Note [Stream order]. A CudaStream makes the new stream wait for the old one, and at its end the
// old for the new. So all of a thread's work stays in program order, and freeing memory on
// whichever stream is current is safe.
#include <spgrad/cuda.hpp>

#include "src/backend/backend.hpp"
#include "src/core/fail.hpp"
#include "src/core/format.hpp"
#include "src/cuda/context.hpp"

namespace spgrad {

using namespace detail;

namespace {

void switch_stream(int device, cudaStream_t next) {
  const cuda::Context context(device);
  if (next == context.stream()) return;
  cudaEvent_t event = nullptr;
  cuda::check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  cudaError_t status = cudaEventRecord(event, context.stream());
  if (status == cudaSuccess) status = cudaStreamWaitEvent(next, event, 0);
  cudaEventDestroy(event);
  cuda::check(status);
  cuda::set_current_stream(device, next);
}

}  // namespace

bool cuda_available() noexcept {
  try {
    return cuda::device_count() > 0;
  } catch (const std::exception&) {
    return false;
  }
}

CudaStream::CudaStream(CUstream_st* stream, Device device) : device_(device), previous_(nullptr) {
  const OpScope scope("CudaStream");
  if (device.kind() != Device::Kind::cuda) {
    fail<DeviceError>("{} has no streams; name the CUDA device that the stream is on", device);
  }
  backend_for(device);
  previous_ = cuda::current_stream(device.index());
  switch_stream(device.index(), stream);
}

CudaStream::~CudaStream() {
  try {
    switch_stream(device_.index(), previous_);
  } catch (const std::exception&) {
    // The stream is broken or gone. Waiting for the device keeps the order all the same.
    cuda::drain(device_.index());
    cuda::set_current_stream(device_.index(), previous_);
  }
}

void synchronize(Device device) {
  const OpScope scope("synchronize");
  backend_for(device);
  if (device.kind() == Device::Kind::cuda) cuda::Context(device.index()).synchronize();
}

}  // namespace spgrad
