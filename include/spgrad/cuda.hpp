// Streams. An op on a CUDA tensor queues its work and returns; reading the result on the host
// waits.
#pragma once

#include <spgrad/device.hpp>
#include <spgrad/export.hpp>

struct CUstream_st;  // NOLINT(readability-identifier-naming): a cudaStream_t points to one

namespace spgrad {

/// While it lives, this thread's ops on `device` go to the caller's stream, not the default one.
/// The stream waits for what the thread queued before, and what it queues afterwards waits for the
/// stream. Neither wait blocks the host.
class SPGRAD_API CudaStream {
 public:
  /// `stream` is a `cudaStream_t` of that device, and must outlive the guard.
  [[nodiscard]] explicit CudaStream(CUstream_st* stream, Device device = Device::cuda());
  CudaStream(const CudaStream&) = delete;
  CudaStream& operator=(const CudaStream&) = delete;
  /// Goes back to the stream that it found.
  ~CudaStream();

 private:
  Device device_;
  CUstream_st* previous_;
};

/// Waits for the work on this thread's current stream. On `cpu` and `meta` there is none.
SPGRAD_API void synchronize(Device device = Device::cuda());

}  // namespace spgrad
