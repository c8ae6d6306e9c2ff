#pragma once

#include <cuda_runtime_api.h>

#include <stdexcept>

namespace spgrad::test {

/// A stream of the current device that doesn't wait for the default stream by itself.
class OwnStream {
 public:
  OwnStream() {
    if (cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking) != cudaSuccess) {
      throw std::runtime_error("cannot create a stream");
    }
  }
  OwnStream(const OwnStream&) = delete;
  OwnStream& operator=(const OwnStream&) = delete;
  ~OwnStream() { cudaStreamDestroy(stream_); }

  cudaStream_t get() const { return stream_; }

 private:
  cudaStream_t stream_ = nullptr;
};

}  // namespace spgrad::test
