// Sorts the entries of a canonical pattern by column, and within a column by row.
#pragma once

#include <cstdint>
#include <span>

#include "src/core/host_memory.hpp"
#include "src/core/view.hpp"

namespace spgrad::detail {

// The result depends on none of this.
struct TranspositionStrategy {
  enum class Route {
    cached,    // a direct counting sort, for a result that fits the cache
    streamed,  // the same with prefetching, for a large one that is written at few places at a time
    bucketed,  // a partition into buckets of adjacent columns, then a counting sort of each
  };
  static constexpr int max_bucket_bits = 16;  // a column within its bucket is a uint16

  Route route = Route::cached;
  int threads = 1;
  int bucket_bits = 0;  // a bucket has 2^bucket_bits columns
};

TranspositionStrategy choose_transposition(const CsrView& a);

// Writes the row of each sorted entry and its place in `a`, and returns where each column starts.
// I is one of IndexMap's two widths. Takes O(rows + cols + nnz) time.
template <class I>
HostVector<std::int64_t> transpose_entries(const CsrView& a, const TranspositionStrategy& strategy,
                                           std::span<std::int32_t> rows, std::span<I> places);

}  // namespace spgrad::detail
