// Differentiable ops on dense tensors. The operands of one op share a dtype and a device.
#pragma once

#include <concepts>
#include <optional>
#include <spgrad/indices.hpp>
#include <spgrad/scalar.hpp>
#include <spgrad/tensor.hpp>
#include <vector>

namespace spgrad {

// ---- Elementwise arithmetic, with NumPy's broadcasting. Integers wrap, and can't be divided.

/// The sum, element by element.
SPGRAD_API Tensor operator+(const Tensor& a, const Tensor& b);
/// Adds `b` to each element.
SPGRAD_API Tensor operator+(const Tensor& a, Scalar b);
/// Adds each element to `a`.
SPGRAD_API Tensor operator+(Scalar a, const Tensor& b);
/// The difference, element by element.
SPGRAD_API Tensor operator-(const Tensor& a, const Tensor& b);
/// Subtracts `b` from each element.
SPGRAD_API Tensor operator-(const Tensor& a, Scalar b);
/// Subtracts each element from `a`.
SPGRAD_API Tensor operator-(Scalar a, const Tensor& b);
/// The product, element by element.
SPGRAD_API Tensor operator*(const Tensor& a, const Tensor& b);
/// Scales each element by `b`.
SPGRAD_API Tensor operator*(const Tensor& a, Scalar b);
/// Scales each element by `a`.
SPGRAD_API Tensor operator*(Scalar a, const Tensor& b);
/// The quotient, element by element.
SPGRAD_API Tensor operator/(const Tensor& a, const Tensor& b);
/// Divides each element by `b`.
SPGRAD_API Tensor operator/(const Tensor& a, Scalar b);
/// Divides `a` by each element.
SPGRAD_API Tensor operator/(Scalar a, const Tensor& b);
/// Negates each element.
SPGRAD_API Tensor operator-(const Tensor& x);

/// max(x, 0). NaN stays NaN, and the gradient at 0 is 0. Not for complex dtypes.
SPGRAD_API Tensor relu(const Tensor& x);

// ---- Complex parts

/// The complex conjugate; `x` itself if its dtype is real.
SPGRAD_API Tensor conj(const Tensor& x);
/// A copy of the real parts; `x` itself if its dtype is real.
SPGRAD_API Tensor real(const Tensor& x);
/// A copy of the imaginary parts; zeros if the dtype is real.
SPGRAD_API Tensor imag(const Tensor& x);

// ---- Reductions. They keep the dtype, and give 0 over no elements.

/// The sum of all elements, with shape `{}`.
SPGRAD_API Tensor sum(const Tensor& x);
/// The sum along `dim`, which is dropped unless `keepdim`.
SPGRAD_API Tensor sum(const Tensor& x, int dim, bool keepdim = false);
/// The mean of all elements, with shape `{}`. Not for integers.
SPGRAD_API Tensor mean(const Tensor& x);
/// The mean along `dim`, which is dropped unless `keepdim`. Not for integers.
SPGRAD_API Tensor mean(const Tensor& x, int dim, bool keepdim = false);
/// The Euclidean norm of all elements, with shape `{}`. It is real, overflows or underflows only
/// where the result does, and has a gradient of 0 at 0. Not for integers.
SPGRAD_API Tensor norm(const Tensor& x);
/// The same along `dim`, which is dropped unless `keepdim`.
SPGRAD_API Tensor norm(const Tensor& x, int dim, bool keepdim = false);
/// The number would be taken for a dimension, and not for the order of the norm.
template <std::floating_point T>
Tensor norm(const Tensor& x, T only_euclidean, bool keepdim = false) = delete;

// ---- Products

/// The sum of conj(x) * y, for two vectors of one length, with shape `{}`.
SPGRAD_API Tensor dot(const Tensor& x, const Tensor& y);

/// The factors of `addmm`.
struct Scaling {
  Scalar alpha = 1;  ///< Of the product.
  Scalar beta = 1;   ///< Of the term that is added to it.
};

/// Batch dimensions broadcast, and 1-D operands behave, as in NumPy's `matmul`.
SPGRAD_API Tensor matmul(const Tensor& a, const Tensor& b);
/// `beta * c + alpha * (a @ x)`. `c` broadcasts to the product, and isn't read if beta is 0.
SPGRAD_API Tensor addmm(const Tensor& c, const Tensor& a, const Tensor& x, Scaling scaling = {});
/// `x @ weightᵀ + bias`, for `x` [..., in] and `weight` [out, in]. The bias broadcasts.
SPGRAD_API Tensor linear(const Tensor& x, const Tensor& weight,
                         const std::optional<Tensor>& bias = {});

// ---- Indexing

/// One or more tensors joined along `dim`. Their other extents are equal.
SPGRAD_API Tensor cat(const std::vector<Tensor>& tensors, int dim = 0);
/// One or more tensors of one shape, joined along a new dimension `dim`.
SPGRAD_API Tensor stack(const std::vector<Tensor>& tensors, int dim = 0);

/// A copy of the given elements along `dim`. An index may repeat, or count from the end.
SPGRAD_API Tensor index_select(const Tensor& x, int dim, Indices indices);

/// A copy of `x` with `x[indices[0], indices[1], ...] = values`, or `+=` if `accumulate`.
/// The index tensors are int32 or int64, on the CPU or on `x`'s device, and broadcast together.
/// Without `accumulate`, the last of several values for one place wins, on every device.
SPGRAD_API Tensor index_put(const Tensor& x, const std::vector<Tensor>& indices,
                            const Tensor& values, bool accumulate = false);

}  // namespace spgrad
