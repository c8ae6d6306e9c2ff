// Takes the place of loaded_cusparse.cpp, so that tests can run the GPU's benchmark on the
// stand-in.
#include <string_view>

#include "gpu.hpp"
#include "src/cuda/vendor.hpp"

namespace spgrad::bench::cuda {

void* find_cusparse_function(const char* name) {
  // The library itself calls none of these three.
  const std::string_view wanted = name;
  if (wanted == "cusparseDestroy") return reinterpret_cast<void*>(&::cusparseDestroy);
  if (wanted == "cusparseSpMV_preprocess")
    return reinterpret_cast<void*>(&::cusparseSpMV_preprocess);
  if (wanted == "cusparseSpMM_preprocess")
    return reinterpret_cast<void*>(&::cusparseSpMM_preprocess);
  return detail::cuda::find_vendor_function(detail::cuda::Library::cusparse, name);
}

}  // namespace spgrad::bench::cuda
