#include <dlfcn.h>
#include <fmt/format.h>

#include <stdexcept>
#include <string>

#include "gpu.hpp"

namespace spgrad::bench::cuda {

void* find_cusparse_function(const char* name) {
  static const std::string file = fmt::format("libcusparse.so.{}", CUSPARSE_VER_MAJOR);
  static void* const library = dlopen(file.c_str(), RTLD_NOW | RTLD_NOLOAD);
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr) throw std::runtime_error(fmt::format("no {} in {}", name, file));
  return function;
}

}  // namespace spgrad::bench::cuda
