// Sparse kernels as the work for one element of the output: the plain algorithms, for the reference
// and for those of CUDA's kernels that give each thread an element. C++17, for nvcc.
#pragma once

#include "src/backend/math.hpp"
#include "src/core/operands.hpp"

namespace spgrad::detail {

// `Csr` below is a CsrView, or its like in device memory.

// The last place in [low, high) whose element is at most `key`; `low` if there is none.
template <class Array>
SPGRAD_HOST_DEVICE std::int64_t bisect(const Array& sorted, std::int64_t low, std::int64_t high,
                                       std::int64_t key) {
  while (high - low > 1) {
    const std::int64_t middle = (low + high) / 2;
    (sorted[middle] <= key ? low : high) = middle;
  }
  return low;
}

template <class Csr>
SPGRAD_HOST_DEVICE std::int64_t row_of(const Csr& pattern, std::int64_t entry) {
  return bisect(pattern.offsets, 0, pattern.rows, entry);
}

// The entry at a position, or -1.
template <class Csr>
SPGRAD_HOST_DEVICE std::int64_t find_entry(const Csr& pattern, std::int64_t row, std::int64_t col) {
  const std::int64_t end = pattern.offsets[row + 1];
  const std::int64_t entry = bisect(pattern.columns, pattern.offsets[row], end, col);
  return entry < end && pattern.columns[entry] == col ? entry : -1;
}

// One element of Backend::spmm_extreme.
template <class T, class Csr>
SPGRAD_HOST_DEVICE void extreme_element(const Extremes& out, const Csr& pattern,
                                        const Matrices& values, const Matrices& x,
                                        std::int64_t item, std::int64_t row, std::int64_t col) {
  Math<T> best{};
  std::int64_t winner = -1;
  for (std::int64_t e = pattern.offsets[row]; e < pattern.offsets[row + 1]; ++e) {
    const Math<T> term =
        widen(values.at<T>(item, 0, e)) * widen(x.at<T>(item, pattern.columns[e], col));
    if (winner >= 0 && !math::beats(term, best, out.minimum)) continue;
    best = term;
    winner = e;
  }
  out.values.at<T>(item, row, col) = narrow<T>(best);
  out.entries.at<Int64>(item, row, col) = {winner};
}

// One entry of Backend::spgemm.
template <class T, class Csr>
SPGRAD_HOST_DEVICE T spgemm_entry(const SparseProduct<Csr>& product, const Matrices& u,
                                  const Matrices& w, std::int64_t item, std::int64_t entry) {
  const auto& [a, b, c, adjoint] = product;
  Total<T> total{};
  const auto add = [&](std::int64_t of_u, std::int64_t of_w) {
    total =
        total + convert<Total<T>>(widen(u.at<T>(item, 0, of_u)) * widen(w.at<T>(item, 0, of_w)));
  };
  if (adjoint) {
    const std::int64_t row = row_of(a, entry);
    const std::int64_t k = a.columns[entry];
    for (std::int64_t e = b.offsets[k]; e < b.offsets[k + 1]; ++e)
      add(find_entry(c, row, b.columns[e]), e);
  } else {
    const std::int64_t row = row_of(c, entry);
    for (std::int64_t e = a.offsets[row]; e < a.offsets[row + 1]; ++e) {
      const std::int64_t match = find_entry(b, a.columns[e], c.columns[entry]);
      if (match >= 0) add(e, match);
    }
  }
  return convert<T>(total);
}

}  // namespace spgrad::detail
