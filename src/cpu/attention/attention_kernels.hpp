// Attention's weights, for one block of rows.
#pragma once

#include <cstdint>

#include "src/cpu/simd/sparse_kernels.hpp"

namespace spgrad::detail::cpu {

template <class T>
struct AttentionBlock {
  RowBlock block;
  const std::uint8_t* entry_rows;  // from the block's first entry on
  bool has_long_rows;              // see Note [Long sums]
  Rows<const T> q;                 // from the block's first row on
  Rows<const T> k;
  std::int64_t depth;  // from 1 to max_short_sum
  T scale;             // positive
  bool prefetch_k;
  // Both are aligned to a cache line, and go on for one past the block's entries.
  T* weights;
  T* scratch;
};

// weights = softmax(scale × q kᵀ) over each row's entries.
template <class T>
using WeightsKernel = void (*)(const AttentionBlock<T>& rows);

// The kernel for the best instruction set of this CPU, or null if it has no vectors.
template <class T>
WeightsKernel<T> weights_kernel();

}  // namespace spgrad::detail::cpu
