// Products with a sparse operand. Batches and 1-D operands behave as in the dense `matmul`.
// Dense operands may have any strides. A sparse operand is never expanded or made dense, and its
// gradient has its pattern.
#pragma once

#include <optional>
#include <spgrad/dense_ops.hpp>
#include <spgrad/layout.hpp>
#include <spgrad/sparse.hpp>
#include <spgrad/tensor.hpp>

namespace spgrad {

/// How `spmm_reduce` combines the terms of a row.
enum class Reduce {
  sum,   ///< As `matmul` does.
  mean,  ///< The sum, over the number of stored entries.
  max,   ///< The largest term.
  min    ///< The smallest term.
};

namespace detail {
SPGRAD_API SparseParts matmul(const SparseParts& a, const SparseParts& b);
SPGRAD_API Tensor spmm_reduce(const SparseParts& a, const Tensor& x, Reduce reduce);
SPGRAD_API Tensor matmul(const SparseParts& a, const Tensor& x);
SPGRAD_API Tensor matmul(const Tensor& x, const SparseParts& a);
SPGRAD_API void matmul_out(const Tensor& out, const SparseParts& a, const Tensor& x);
SPGRAD_API Tensor addmm(const Tensor& c, const SparseParts& a, const Tensor& x,
                        const Scaling& scaling);
SPGRAD_API Tensor linear(const Tensor& x, const SparseParts& weight,
                         const std::optional<Tensor>& bias);
SPGRAD_API SparseParts sddmm(const SparseParts& pattern, const Tensor& u, const Tensor& v);
SPGRAD_API Tensor attention(const SparseParts& pattern, const Tensor& q, const Tensor& k,
                            const Tensor& v);
}  // namespace detail

/// Sparse × dense, in O(nnz) for each column of `x`.
template <Sparse S>
Tensor matmul(const S& a, const Tensor& x) {
  return detail::matmul(parts_of(a), x);
}

/// Dense × sparse, in O(nnz) for each row of `x`.
template <Sparse S>
Tensor matmul(const Tensor& x, const S& a) {
  return detail::matmul(x, parts_of(a));
}

/// Sparse × sparse. The result is sorted, and stores every position that the patterns reach. Its
/// pattern is cached, within a budget, while both of theirs live.
template <Sparse S>
S matmul(const S& a, const S& b) {
  return detail::from_parts<S>(detail::matmul(parts_of(a), parts_of(b)));
}

/// `a @ x` with the terms of each row's stored entries combined by `reduce`; an empty row gives 0.
/// `mean` is not for integers, nor `max` and `min` for complex dtypes. The gradient of an extreme
/// goes to the first term that reaches it, and NaN is the extreme.
template <Sparse S>
Tensor spmm_reduce(const S& a, const Tensor& x, Reduce reduce) {
  return detail::spmm_reduce(parts_of(a), x, reduce);
}

/// Writes `a @ x` into `out`, which has that shape and is never read. An in-place op: it is not
/// recorded, and `out` may overlap an operand.
template <Sparse S>
void matmul_out(Tensor out, const S& a, const Tensor& x) {
  detail::matmul_out(out, parts_of(a), x);
}

/// `beta * c + alpha * (a @ x)`. `c` broadcasts to the product, and isn't read if beta is 0.
template <Sparse S>
Tensor addmm(const Tensor& c, const S& a, const Tensor& x, Scaling scaling = {}) {
  return detail::addmm(c, parts_of(a), x, scaling);
}

/// `x @ weightᵀ + bias`, for `x` [..., in] and `weight` [out, in]. The bias broadcasts.
template <Sparse S>
Tensor linear(const Tensor& x, const S& weight, const std::optional<Tensor>& bias = {}) {
  return detail::linear(x, parts_of(weight), bias);
}

/// `u @ v` at the positions that `pattern` stores, for `u` [..., rows, k] and `v` [..., k,
/// columns], in O(nnz × k). The pattern's values are not read, and may have any dtype. Duplicates
/// are merged.
template <Sparse S>
S sddmm(const S& pattern, const Tensor& u, const Tensor& v) {
  return detail::from_parts<S>(detail::sddmm(parts_of(pattern), u, v));
}

/// softmax(q kᵀ / √d) v, where each row's softmax is over the positions that `pattern` stores, for
/// `q` [..., rows, d], `k` [..., columns, d] and `v` [..., columns, e] of a real floating dtype.
/// Batch dimensions, such as heads, broadcast. The pattern's values are not read, a repeated
/// position counts once, and an empty row gives zeros.
template <Sparse S>
Tensor attention(const S& pattern, const Tensor& q, const Tensor& k, const Tensor& v) {
  return detail::attention(parts_of(pattern), q, k, v);
}

}  // namespace spgrad
