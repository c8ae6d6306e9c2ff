#pragma once

#include <cstddef>
#include <spgrad/export.hpp>

namespace spgrad {

/// Caps the threads that one op may use, for the whole process. Results don't depend on it.
/// The default is the number of cores that the process may run on.
SPGRAD_API void set_num_threads(int count);
SPGRAD_API int num_threads();

/// Makes any one allocation above `bytes` a MemoryError, raised before the memory is touched.
/// The default is the memory available to the process.
SPGRAD_API void set_allocation_limit(std::size_t bytes);
SPGRAD_API std::size_t allocation_limit();

}  // namespace spgrad
