// The library's only way to Eigen.
//
// Note [Private Eigen]. A program may use Eigen too, in another version or compiled for wider
// vectors. The linker would mix its instantiations with ours, which then disagree on alignment and
// crash. So ours live in a namespace of their own.
#pragma once

#define Eigen spgrad_eigen  // NOLINT(readability-identifier-naming)
#define EIGEN_DONT_PARALLELIZE
#define EIGEN_MPL2_ONLY
// Its default lets one temporary take all of a 128 KB stack.
#define EIGEN_STACK_ALLOCATION_LIMIT 4096

#include <Eigen/IterativeLinearSolvers>
#include <Eigen/OrderingMethods>
#include <Eigen/SparseCore>
#include <algorithm>
#include <limits>

#include "solvers/direct/factors.hpp"
#include "src/core/fail.hpp"

namespace spgrad::detail {

template <class W, class I = std::int32_t>
using Csc = Eigen::SparseMatrix<W, Eigen::ColMajor, I>;
// For whatever calls Eigen's AMD, which hashes a row by adding up its indices in their own type.
using AmdIndex = std::int64_t;
template <class W>
using DenseVector = Eigen::Matrix<W, Eigen::Dynamic, 1>;

template <class W>
Eigen::Map<DenseVector<W>> as_vector(Column column) {
  return {elements<W>(column), static_cast<Eigen::Index>(column.size_bytes() / sizeof(W))};
}

// Eigen counts entries in 32 bits, and knows nothing of the allocation limit.
template <class W>
void check_fits(std::int64_t entries) {
  if (entries > std::numeric_limits<std::int32_t>::max()) {
    fail<MemoryError>(
        "the factorisation needs {} entries, and can index only 2^31 - 1; use an iterative method",
        entries);
  }
  checked_bytes(entries, sizeof(W));
}

// The n × n matrix whose columns have these starts and rows, with its values set to `fill`.
template <class W, class I = std::int32_t, class Starts>
Csc<W, I> make_csc(const Starts& starts, std::span<const std::int32_t> rows, W fill = {}) {
  check_fits<W>(std::ssize(rows));
  const std::int64_t n = std::ssize(starts) - 1;
  Csc<W, I> result(n, n);
  result.resizeNonZeros(std::ssize(rows));
  std::copy(starts.begin(), starts.end(), result.outerIndexPtr());
  std::copy(rows.begin(), rows.end(), result.innerIndexPtr());
  std::fill_n(result.valuePtr(), rows.size(), fill);
  return result;
}

// The matrix whose columns are the pattern's rows.
template <class W, class I = std::int32_t>
Csc<W, I> transposed_csc(const Pattern& pattern, W fill = {}) {
  return make_csc<W, I>(pattern.row_offsets(), pattern.col_indices(), fill);
}

// Of<W>(matrix, values, more...) for the matrix's W; null if it doesn't succeed.
template <class Base, template <class> class Of, class... More>
std::unique_ptr<const Base> make_factors(const SquareMatrix& matrix, const More&... more) {
  return matrix.visit([&]<class W>(const W* values) -> std::unique_ptr<const Base> {
    auto factors = std::make_unique<Of<W>>(matrix, values, more...);
    return factors->succeeded() ? std::move(factors) : nullptr;
  });
}

}  // namespace spgrad::detail
