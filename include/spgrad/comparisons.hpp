// Comparing, choosing and ranking the elements of dense tensors. Operands broadcast. Only `equal`
// and `where` take complex dtypes.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <spgrad/scalar.hpp>
#include <spgrad/tensor.hpp>

namespace spgrad {

// ---- Comparisons give 1 or 0 in their operands' dtype, and have no gradient. NaN gives 0.

/// x < y.
SPGRAD_API Tensor less(const Tensor& x, const Tensor& y);
/// The same against a number, which takes x's dtype.
SPGRAD_API Tensor less(const Tensor& x, Scalar y);
/// x > y.
SPGRAD_API Tensor greater(const Tensor& x, const Tensor& y);
/// The same against a number.
SPGRAD_API Tensor greater(const Tensor& x, Scalar y);
/// x == y.
SPGRAD_API Tensor equal(const Tensor& x, const Tensor& y);
/// The same against a number.
SPGRAD_API Tensor equal(const Tensor& x, Scalar y);

// ---- Choices

/// x where `mask` is not 0, else y. The mask may have any dtype. An infinity or a NaN that isn't
/// chosen doesn't reach the result, and its own gradient is 0.
SPGRAD_API Tensor where(const Tensor& mask, const Tensor& x, const Tensor& y);
/// The same with a number for y.
SPGRAD_API Tensor where(const Tensor& mask, const Tensor& x, Scalar y);
/// The same with a number for x.
SPGRAD_API Tensor where(const Tensor& mask, Scalar x, const Tensor& y);

/// The larger of x and y, or NaN if either is. Equal operands get half of the gradient each.
SPGRAD_API Tensor maximum(const Tensor& x, const Tensor& y);
/// The same with a number.
SPGRAD_API Tensor maximum(const Tensor& x, Scalar y);
/// The smaller of x and y, likewise.
SPGRAD_API Tensor minimum(const Tensor& x, const Tensor& y);
/// The same with a number.
SPGRAD_API Tensor minimum(const Tensor& x, Scalar y);

/// x, limited to [low, high]; pass `{}` for no limit. NaN stays NaN. The gradient passes where x is
/// within the limits or on one.
SPGRAD_API Tensor clamp(const Tensor& x, std::optional<Scalar> low, std::optional<Scalar> high);

// ---- Extremes. NaN counts as the extreme, and of equal elements the first wins, and gets the
// gradient. There must be an element to take.

/// The largest element, with shape `{}`.
SPGRAD_API Tensor max(const Tensor& x);
/// The largest along `dim`, which is dropped unless `keepdim`.
SPGRAD_API Tensor max(const Tensor& x, int dim, bool keepdim = false);
/// The smallest element, with shape `{}`.
SPGRAD_API Tensor min(const Tensor& x);
/// The smallest along `dim`, which is dropped unless `keepdim`.
SPGRAD_API Tensor min(const Tensor& x, int dim, bool keepdim = false);
/// For two tensors, use `maximum`.
Tensor max(const Tensor& x, const Tensor& use_maximum) = delete;
/// For two tensors, use `minimum`.
Tensor min(const Tensor& x, const Tensor& use_minimum) = delete;
/// The number would be taken for a dimension; use `maximum`.
template <std::floating_point T>
Tensor max(const Tensor& x, T use_maximum) = delete;
/// The number would be taken for a dimension; use `minimum`.
template <std::floating_point T>
Tensor min(const Tensor& x, T use_minimum) = delete;

/// The int64 index of the maximum along `dim`, which is dropped.
SPGRAD_API Tensor argmax(const Tensor& x, int dim = -1);

/// What `topk` finds.
struct Ranked {
  Tensor values;   ///< Largest first.
  Tensor indices;  ///< Their places along the dimension, as int64.
};

/// The `k` largest elements along `dim`, in O(n + k log k) for a line of n.
SPGRAD_API Ranked topk(const Tensor& x, std::int64_t k, int dim = -1);

}  // namespace spgrad
