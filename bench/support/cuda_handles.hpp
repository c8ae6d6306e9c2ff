// Ownership of CUDA's and cuSPARSE's objects, for the programs that call those libraries directly.
#pragma once

#include <cuda_runtime_api.h>
#include <cusparse.h>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <type_traits>

namespace spgrad::cuda_handles {

// Both throw a std::runtime_error for any status but success. Each program defines them, as one
// links cuSPARSE and another looks its functions up.
void check(cudaError_t status);
void check(cusparseStatus_t status);

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

// For the libraries' `create(&handle, arguments...)` and `destroy(handle)`.
template <class Handle, class Status, class... Parameters, class Destroy>
Owned<Handle> make(Status (*create)(Handle*, Parameters...), Destroy destroy,
                   std::type_identity_t<Parameters>... arguments) {
  Handle handle = nullptr;
  check(create(&handle, arguments...));
  return Owned<Handle>(handle, destroy);
}

// Never null, even for no bytes.
inline Owned<void*> allocate(std::size_t bytes) {
  return make(cudaMalloc, cudaFree, std::max<std::size_t>(bytes, 1));
}

}  // namespace spgrad::cuda_handles
