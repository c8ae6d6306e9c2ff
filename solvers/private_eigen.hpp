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

#include <Eigen/OrderingMethods>
#include <Eigen/SparseCore>
#include <cstdint>

namespace spgrad::detail {

template <class W, class I = std::int32_t>
using Csc = Eigen::SparseMatrix<W, Eigen::ColMajor, I>;
// For whatever calls Eigen's AMD, which hashes a row by adding up its indices in their own type.
using AmdIndex = std::int64_t;

}  // namespace spgrad::detail
