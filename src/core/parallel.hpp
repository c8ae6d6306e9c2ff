// All parallelism goes through here. A caller must get the same bits however its work is cut.
#pragma once

#include <climits>
#include <cstdint>

#include "src/core/function_ref.hpp"

namespace spgrad::detail {

// The calling thread's own cap; see ThreadLimit.
inline thread_local constinit int thread_limit = INT_MAX;

// How many threads `cost` is worth, where 1 is about a cycle. Small jobs stay on the caller's.
int threads_for(double cost);

// Into how many pieces each of those threads' shares is worth cutting, for parallel_balanced.
int pieces_for(double cost, int threads);

// Runs body(0) ... body(parts - 1), possibly at once, and rethrows an exception from any.
void parallel(int parts, FunctionRef<void(int)> body);

// Runs body(thread, part) for each of threads × pieces parts. A thread does its own `pieces`
// consecutive parts, which its cache may hold from the last call, and then helps the others, which
// may have started late or be sharing their cores.
void parallel_balanced(int threads, int pieces, FunctionRef<void(int, int)> body);

// Runs body(begin, end) over equal shares of [0, count).
void parallel_for(std::int64_t count, double cost_per_item,
                  FunctionRef<void(std::int64_t, std::int64_t)> body);

// Where share `part` of `parts` begins in [0, count).
constexpr std::int64_t share_begin(std::int64_t count, std::int64_t part, std::int64_t parts) {
  return count / parts * part + count % parts * part / parts;
}

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }

}  // namespace spgrad::detail
