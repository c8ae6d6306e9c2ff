// Least squares with a sparse matrix of any shape and rank, with gradients.
#pragma once

#include <optional>
#include <spgrad/layout.hpp>
#include <spgrad/sparse.hpp>
#include <spgrad/tensor.hpp>

namespace spgrad {

/// What `lstsq` minimises, and how closely.
struct LeastSquaresOptions {
  double damp = 0;  ///< The weight of ‖x‖, as in ridge regression.
  /// The largest relative error in the conditions for a minimum to accept, forward and backward.
  std::optional<double> tolerance = {};
};

namespace detail {
SPGRAD_API Tensor lstsq(const SparseParts& a, const Tensor& b, const LeastSquaresOptions& options);
}  // namespace detail

/// The x that minimises ‖a x − b‖² + damp² ‖x‖², and of several such, the shortest. For an m × n
/// matrix, `b` is [m] or [batch..., m, k], and batches broadcast as in `matmul`.
template <Sparse S>
Tensor lstsq(const S& a, const Tensor& b, LeastSquaresOptions options = {}) {
  return detail::lstsq(parts_of(a), b, options);
}

}  // namespace spgrad
