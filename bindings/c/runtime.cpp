#include <array>
#include <climits>
#include <new>
#include <spgrad/cuda.hpp>
#include <spgrad/runtime.hpp>

#include "bindings/c/arguments.hpp"
#include "bindings/c/boundary.hpp"
#include "src/core/parallel.hpp"

using namespace spgrad;
using namespace spgrad::detail;
using namespace spgrad::detail::capi;

int32_t spgrad_version() { return SPGRAD_VERSION; }

spgrad_status spgrad_set_num_threads(int32_t count) {
  return guarded(__func__, [&] { set_num_threads(count); });
}

spgrad_status spgrad_set_thread_limit(int32_t count) {
  return guarded(__func__, [&] {
    if (count < 0) fail<Error>("the count is {}; pass 1 or more, or 0 for no limit", count);
    thread_limit = count == 0 ? INT_MAX : count;
  });
}

spgrad_status spgrad_num_threads(int32_t* count) {
  return guarded(__func__, [&] { *required(count, "count") = num_threads(); });
}

spgrad_status spgrad_set_allocation_limit(size_t bytes) {
  return guarded(__func__, [&] { set_allocation_limit(bytes); });
}

spgrad_status spgrad_allocation_limit(size_t* bytes) {
  return guarded(__func__, [&] { *required(bytes, "bytes") = allocation_limit(); });
}

spgrad_status spgrad_release_scratch(size_t* bytes) {
  return guarded(__func__, [&] {
    const std::size_t freed = release_scratch();
    if (bytes != nullptr) *bytes = freed;
  });
}

int32_t spgrad_cuda_available() { return cuda_available() ? 1 : 0; }

spgrad_status spgrad_set_cuda_stream(int32_t device, CUstream_st* stream) {
  return guarded(__func__, [&] {
    // A guard that never ends: it owns nothing, and its destructor would only switch back.
    alignas(CudaStream) std::array<std::byte, sizeof(CudaStream)> place;
    static_cast<void>(new (place.data()) CudaStream(stream, to_device(device)));
  });
}

spgrad_status spgrad_synchronize(int32_t device) {
  return guarded(__func__, [&] { synchronize(to_device(device)); });
}
