#include <cstdlib>
#include <spgrad/runtime.hpp>

#include "sparse/pattern/pair_cache.hpp"
#include "src/core/scratch.hpp"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace spgrad {

std::size_t release_scratch() {
  const std::size_t bytes = detail::PairCache::release_all() + detail::release_all_scratch();
#ifdef __GLIBC__
  if (bytes > 0) malloc_trim(0);  // or blocks of a few megabytes stay in the heap
#endif
  return bytes;
}

}  // namespace spgrad
