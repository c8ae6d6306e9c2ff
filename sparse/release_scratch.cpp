#include <cstdlib>
#include <spgrad/runtime.hpp>

#include "sparse/pair_cache.hpp"
#include "src/cpu/scratch.hpp"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace spgrad {

std::size_t release_scratch() {
  const std::size_t bytes = detail::PairCache::release_all() + detail::cpu::release_all_scratch();
#ifdef __GLIBC__
  if (bytes > 0) malloc_trim(0);  // or blocks of a few megabytes stay in the heap
#endif
  return bytes;
}

}  // namespace spgrad
