#include "src/cuda/context.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>
#include <vector>

#include "src/core/fail.hpp"
#include "src/core/host_memory.hpp"
#include "src/core/numeric.hpp"

namespace spgrad::detail::cuda {
namespace {

constexpr int max_devices = 64;

thread_local constinit std::array<cudaStream_t, max_devices> thread_streams{};

// What is kept for each device. It is never destroyed: at exit the driver may be gone first.
struct DeviceState {
  std::once_flag pool_created;
  cudaMemPool_t pool = nullptr;
  std::atomic<int> threads_off_default = 0;
  // The handles of threads that have ended, under first_use_mutex().
  std::vector<cusparseHandle_t> idle_sparse;
  std::vector<cublasHandle_t> idle_blas;
};

DeviceState& state_of(int device) {
  static auto* const states = new std::array<DeviceState, max_devices>;
  return (*states)[device];
}

// A pool of our own, so that the host program's settings stay as they are. It keeps what was
// freed, up to a quarter of the device, as getting memory from the driver is slow.
cudaMemPool_t pool_of(int device) {
  DeviceState& state = state_of(device);
  std::call_once(state.pool_created, [&] {
    std::size_t unused = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&unused, &total));
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = device;
    check(cudaMemPoolCreate(&state.pool, &properties));
    std::uint64_t kept = total / 4;
    check(cudaMemPoolSetAttribute(state.pool, cudaMemPoolAttrReleaseThreshold, &kept));
  });
  return state.pool;
}

// One thread's handles of one library, which pass to another thread when it ends.
template <class Handle, std::vector<Handle> DeviceState::*idle>
class ThreadHandles {
 public:
  ThreadHandles() = default;
  ThreadHandles(const ThreadHandles&) = delete;
  ThreadHandles& operator=(const ThreadHandles&) = delete;
  ~ThreadHandles() {
    const std::lock_guard lock(first_use_mutex());
    for (int device = 0; device < max_devices; ++device) {
      if (Handle handle = std::exchange(handles_[device], nullptr))
        (state_of(device).*idle).push_back(handle);
    }
  }

  template <class Create>
  Handle get(int device, Create create) {
    Handle& handle = handles_[device];
    if (handle != nullptr) return handle;
    const std::lock_guard lock(first_use_mutex());
    std::vector<Handle>& spare = state_of(device).*idle;
    if (spare.empty()) {
      spare.reserve(spare.capacity() + 1);  // so that giving it back can't fail
      Handle created = nullptr;
      check(create(&created));
      return handle = created;
    }
    handle = spare.back();
    spare.pop_back();
    return handle;
  }

 private:
  std::array<Handle, max_devices> handles_{};
};

[[noreturn]] void fail_call(const char* library, const char* reason, bool out_of_memory) {
  cudaGetLastError();  // or the host program would find it there
  if (out_of_memory) {
    fail<MemoryError>("the GPU is out of memory; free some tensors, or use smaller operands");
  }
  fail<DeviceError>("{} reports \"{}\"; check the driver, and the program's other GPU work",
                    library, reason);
}

// For destructors, which have nobody to report to.
template <class Call>
void quietly_on(int device, const Call& call) noexcept {
  int previous = device;
  bool ok = cudaGetDevice(&previous) == cudaSuccess;
  ok = ok && (previous == device || cudaSetDevice(device) == cudaSuccess);
  ok = ok && call() == cudaSuccess;
  if (previous != device) cudaSetDevice(previous);
  if (!ok) cudaGetLastError();
}

}  // namespace

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  fail_call("CUDA", cudaGetErrorString(status), status == cudaErrorMemoryAllocation);
}

void check(cusparseStatus_t status) {
  if (status == CUSPARSE_STATUS_SUCCESS) return;
  fail_call("cuSPARSE", cusparse().cusparseGetErrorString(status),
            status == CUSPARSE_STATUS_ALLOC_FAILED);
}

void check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail_call("cuBLAS", cublas().cublasGetStatusString(status), status == CUBLAS_STATUS_ALLOC_FAILED);
}

int device_count() {
  static const int count = [] {
    int found = 0;
    const cudaError_t status = cudaGetDeviceCount(&found);
    if (status != cudaSuccess || found == 0) {
      cudaGetLastError();
      fail<DeviceError>(
          "no GPU can be used, as CUDA reports \"{}\"; it needs an NVIDIA GPU with a driver for "
          "CUDA {}, or else use the cpu device",
          cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status),
          CUDART_VERSION / 1000);
    }
    cusparse();  // a GPU is no use without it
    return std::min(found, max_devices);
  }();
  return count;
}

cudaStream_t current_stream(int device) noexcept { return thread_streams[device]; }

void set_current_stream(int device, cudaStream_t stream) {
  const bool was_off = std::exchange(thread_streams[device], stream) != nullptr;
  state_of(device).threads_off_default += (stream != nullptr ? 1 : 0) - (was_off ? 1 : 0);
}

StreamId current_stream_id(int device) noexcept {
  cudaStream_t stream = current_stream(device);
  return {stream, stream == cudaStreamPerThread ? std::this_thread::get_id() : std::thread::id()};
}

std::recursive_mutex& first_use_mutex() {
  static auto* const mutex = new std::recursive_mutex;  // threads may end after static destructors
  return *mutex;
}

cudaDataType data_type(DType dtype) {
  if (is_complex(dtype)) return dtype == DType::complex64 ? CUDA_C_32F : CUDA_C_64F;
  return dtype == DType::float32 ? CUDA_R_32F : CUDA_R_64F;
}

// A complex number begins with its real part, so it serves as a real one too.
const void* vendor_zero() {
  alignas(16) static constexpr Complex128 zero{0, 0};
  return &zero;
}

const void* vendor_one(DType dtype) {
  alignas(16) static constexpr Complex64 narrow_one{1, 0};
  alignas(16) static constexpr Complex128 wide_one{1, 0};
  if (dtype == DType::float32 || dtype == DType::complex64) return &narrow_one;
  return &wide_one;
}

Context::Context(int device) : device_(device), stream_(current_stream(device)) {
  check(cudaGetDevice(&previous_));
  if (previous_ != device_) check(cudaSetDevice(device_));
}

Context::~Context() {
  if (previous_ != device_) cudaSetDevice(previous_);
}

cusparseHandle_t Context::sparse_handle() const {
  thread_local ThreadHandles<cusparseHandle_t, &DeviceState::idle_sparse> handles;
  cusparseHandle_t handle = handles.get(device_, cusparse().cusparseCreate);
  check(cusparse().cusparseSetStream(handle, stream_));
  return handle;
}

cublasHandle_t Context::blas_handle() const {
  thread_local ThreadHandles<cublasHandle_t, &DeviceState::idle_blas> handles;
  cublasHandle_t handle = handles.get(device_, cublas().cublasCreate_v2);
  check(cublas().cublasSetStream_v2(handle, stream_));
  return handle;
}

std::byte* Context::allocate(std::size_t bytes) const {
  // Even an empty tensor has an address, as null stands for the meta device.
  bytes = std::max<std::size_t>(bytes, 1);
  void* data = nullptr;
  cudaError_t status = cudaMallocFromPoolAsync(&data, bytes, pool_of(device_), stream_);
  if (status == cudaErrorMemoryAllocation) {
    // Frees may still be queued, and what the pool keeps may be in pieces that are too small.
    cudaGetLastError();
    check(cudaDeviceSynchronize());
    check(cudaMemPoolTrimTo(pool_of(device_), 0));
    status = cudaMallocFromPoolAsync(&data, bytes, pool_of(device_), stream_);
  }
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    fail<MemoryError>(
        "cuda:{} is out of memory for {} bytes; free some tensors, or use smaller operands",
        device_, bytes);
  }
  check(status);
  return static_cast<std::byte*>(data);
}

void Context::upload(void* data, const void* host, std::size_t bytes) const {
  if (bytes == 0) return;
  check(cudaMemcpyAsync(data, host, bytes, cudaMemcpyHostToDevice, stream_));
  synchronize();
}

void Context::download(void* host, const void* data, std::size_t bytes) const {
  if (bytes == 0) return;
  check(cudaMemcpyAsync(host, data, bytes, cudaMemcpyDeviceToHost, stream_));
  synchronize();
}

void Context::synchronize() const { check(cudaStreamSynchronize(stream_)); }

void release(int device, void* data) noexcept {
  if (data != nullptr)
    quietly_on(device, [&] { return cudaFreeAsync(data, current_stream(device)); });
}

void drain(int device) noexcept { quietly_on(device, cudaDeviceSynchronize); }

void drain_other_streams(int device) noexcept {
  if (state_of(device).threads_off_default > 0) drain(device);
}

Buffer::Buffer(const Context& context, std::int64_t count, std::size_t element_size)
    : device_(context.device()),
      bytes_(checked_bytes(count, element_size)),
      data_(context.allocate(bytes_)) {}

void Buffer::swap(Buffer& other) noexcept {
  std::swap(device_, other.device_);
  std::swap(bytes_, other.bytes_);
  std::swap(data_, other.data_);
}

}  // namespace spgrad::detail::cuda
