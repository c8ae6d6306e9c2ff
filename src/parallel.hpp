// All parallelism goes through here. A caller must get the same bits however its work is cut.
#pragma once

#include <cstdint>

#include "src/function_ref.hpp"

#if defined(__SANITIZE_THREAD__)
#define SPGRAD_THREAD_SANITIZER
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define SPGRAD_THREAD_SANITIZER
#endif
#endif

namespace spgrad::detail {

// How many threads `cost` is worth, where 1 is about a cycle. Small jobs stay on the caller's.
int threads_for(double cost);

// Runs body(0) ... body(parts - 1), possibly at once, and rethrows an exception from any.
void parallel(int parts, FunctionRef<void(int)> body);

// Runs body(begin, end) over equal shares of [0, count).
void parallel_for(std::int64_t count, double cost_per_item,
                  FunctionRef<void(std::int64_t, std::int64_t)> body);

// Where share `part` of `parts` begins in [0, count).
constexpr std::int64_t share_begin(std::int64_t count, std::int64_t part, std::int64_t parts) {
  return count / parts * part + count % parts * part / parts;
}

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

}  // namespace spgrad::detail
