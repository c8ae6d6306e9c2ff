#include <dlfcn.h>

#include <cstdlib>
#include <string>

#include "src/core/fail.hpp"
#include "src/cuda/vendor.hpp"

namespace spgrad::detail::cuda {
namespace {

// By the loader's own rules first, then in the places where a toolkit lives. It is never closed.
void* open_library(const char* name, int major_version) {
  const std::string file = fmt::format("lib{}.so.{}", name, major_version);
  if (void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
  const std::string reason = dlerror();
  const char* home = secure_getenv("CUDA_HOME");
  for (const char* root : {home, "/usr/local/cuda"}) {
    if (root == nullptr) continue;
    for (const char* folder : {"lib64", "lib"}) {
      const std::string path = fmt::format("{}/{}/{}", root, folder, file);
      if (void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
    }
  }
  fail<DeviceError>("{}; install CUDA {}, and set CUDA_HOME or LD_LIBRARY_PATH to find it", reason,
                    CUDART_VERSION / 1000);
}

void* handle_of(Library library) {
  if (library == Library::cusparse) {
    static void* const handle = open_library("cusparse", CUSPARSE_VER_MAJOR);
    return handle;
  }
  static void* const handle = open_library("cublas", CUBLAS_VER_MAJOR);
  return handle;
}

}  // namespace

void* find_vendor_function(Library library, const char* name) {
  void* function = dlsym(handle_of(library), name);
  if (function == nullptr) {
    fail<DeviceError>("the installed CUDA libraries lack {}; install CUDA {}", name,
                      CUDART_VERSION / 1000);
  }
  return function;
}

}  // namespace spgrad::detail::cuda
