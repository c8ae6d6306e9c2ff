// Devices, streams, handles and memory: the state that the CUDA back end runs in.
#pragma once

#include <cstddef>
#include <mutex>
#include <spgrad/dtype.hpp>
#include <thread>
#include <utility>

#include "src/cuda/vendor.hpp"

namespace spgrad::detail::cuda {

// Each throws a MemoryError or a DeviceError unless the call succeeded.
void check(cudaError_t status);
void check(cusparseStatus_t status);
void check(cublasStatus_t status);

// How many GPUs there are. If none can be used, a DeviceError that says why.
int device_count();

// The stream that this thread's work on a device goes to; null is the default stream.
cudaStream_t current_stream(int device) noexcept;
void set_current_stream(int device, cudaStream_t stream);

// A stream's identity. Its handle alone isn't one: cudaStreamPerThread is another in each thread.
using StreamId = std::pair<cudaStream_t, std::thread::id>;
StreamId current_stream_id(int device) noexcept;

// cuSPARSE 12.6 races while it loads the driver's entry points, so a first use holds this.
std::recursive_mutex& first_use_mutex();

// For float32, float64, complex64 and complex128: the only types that the vendor is given.
cudaDataType data_type(DType dtype);
// A host scalar of such a type.
const void* vendor_zero();
const void* vendor_one(DType dtype);

// Makes a device current while it lives, and then puts the host program's back.
class Context {
 public:
  explicit Context(int device);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  int device() const { return device_; }
  cudaStream_t stream() const { return stream_; }
  // This thread's handles, set to the stream.
  cusparseHandle_t sparse_handle() const;
  cublasHandle_t blas_handle() const;

  // In stream order, and aligned to 256 bytes.
  std::byte* allocate(std::size_t bytes) const;
  // Both wait, so that the host memory is the caller's again and any stream may read the copy.
  void upload(void* data, const void* host, std::size_t bytes) const;
  void download(void* host, const void* data, std::size_t bytes) const;
  void synchronize() const;

 private:
  int device_;
  int previous_ = 0;
  cudaStream_t stream_;
};

// Frees in the order of this thread's current stream.
void release(int device, void* data) noexcept;
// Waits for every stream of the device.
void drain(int device) noexcept;
// The same, but only if some thread is off the default stream. Before freeing what threads share.
void drain_other_streams(int device) noexcept;

// Device memory with an owner.
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Context& context, std::int64_t count, std::size_t element_size);
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Buffer() { release(device_, data_); }

  std::byte* data() const { return data_; }
  std::size_t bytes() const { return bytes_; }

 private:
  void swap(Buffer& other) noexcept;

  int device_ = 0;
  std::size_t bytes_ = 0;
  std::byte* data_ = nullptr;
};

}  // namespace spgrad::detail::cuda
