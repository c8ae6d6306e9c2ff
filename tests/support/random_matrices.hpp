// Sparse matrices of either layout, from a list of positions.
#pragma once

#include <cstdint>
#include <type_traits>

#include "support/fixtures.hpp"
#include "support/oracle.hpp"

namespace spgrad::test {

using Index = std::int64_t;
using oracle::Entries;

template <Sparse S>
S build(const Entries& at, const Tensor& values) {
  const CooTensor triplets = coo(at.rows, at.cols, values, {at.height, at.width});
  if constexpr (std::is_same_v<S, CsrTensor>) {
    return triplets.to_csr();
  } else {
    return triplets;
  }
}

// Out of order, with duplicates.
inline Entries scattered(Random& random, Index height, Index width, Index nnz) {
  Entries at{height, width, {}, {}};
  for (Index entry = 0; entry < nnz; ++entry) {
    at.rows.push_back(random.below(height));
    at.cols.push_back(random.below(width));
  }
  return at;
}

}  // namespace spgrad::test
