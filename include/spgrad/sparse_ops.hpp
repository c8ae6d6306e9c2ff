// Differentiable ops on sparse tensors of either layout. Batch dimensions of the values broadcast.
// A result has new values, and its pattern never depends on them, but for `prune`'s. Unless an op
// says otherwise, it merges duplicates first and its result is sorted.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <spgrad/dense_ops.hpp>
#include <spgrad/indices.hpp>
#include <spgrad/layout.hpp>
#include <spgrad/sparse.hpp>
#include <vector>

namespace spgrad {

/// For `prune`: keep this many entries.
struct TopK {
  std::int64_t count;  ///< Positions, which all items of the batch share.
};

/// A half of a square matrix, with the diagonal.
enum class Triangle {
  lower,  ///< Column <= row.
  upper   ///< Column >= row.
};

namespace detail {
SPGRAD_API SparseParts add(const SparseParts& a, const SparseParts& b);
SPGRAD_API SparseParts subtract(const SparseParts& a, const SparseParts& b);
SPGRAD_API SparseParts multiply(const SparseParts& a, const SparseParts& b);
SPGRAD_API SparseParts multiply(const SparseParts& a, const Tensor& b);
SPGRAD_API SparseParts divide(const SparseParts& a, const Tensor& b);
SPGRAD_API SparseParts softmax(const SparseParts& a);
SPGRAD_API Tensor sum(const SparseParts& a, int dim);
SPGRAD_API SparseParts index_select(const SparseParts& a, int dim, const Indices& indices);
SPGRAD_API SparseParts tril(const SparseParts& a, std::int64_t offset);
SPGRAD_API SparseParts triu(const SparseParts& a, std::int64_t offset);
SPGRAD_API SparseParts prune(const SparseParts& a, double threshold);
SPGRAD_API SparseParts prune(const SparseParts& a, TopK top);
SPGRAD_API Tensor diagonal(const SparseParts& a, std::int64_t offset);
SPGRAD_API SparseParts diag(SparseLayout layout, const Tensor& values);
SPGRAD_API SparseParts sparse_eye(SparseLayout layout, std::int64_t n, Options options);
SPGRAD_API SparseParts block_diag(const std::vector<SparseParts>& blocks);
SPGRAD_API SparseParts submatrix(const SparseParts& a, const Indices& rows, const Indices& cols);
SPGRAD_API SparseParts kron(const SparseParts& a, const SparseParts& b);
using BlockGrid = std::vector<std::vector<std::optional<SparseParts>>>;
SPGRAD_API SparseParts bmat(const BlockGrid& blocks);
SPGRAD_API SparseParts hermitian(const SparseParts& a, Triangle stored);
}  // namespace detail

// ---- Arithmetic. The result of two patterns is cached, within a budget, while both live.

/// The sum, on the union of the patterns. Zeros stay stored.
template <Sparse S>
S operator+(const S& a, const S& b) {
  return detail::from_parts<S>(detail::add(parts_of(a), parts_of(b)));
}

/// The difference, on the union of the patterns. Zeros stay stored.
template <Sparse S>
S operator-(const S& a, const S& b) {
  return detail::from_parts<S>(detail::subtract(parts_of(a), parts_of(b)));
}

/// Elementwise, on the intersection of the patterns.
template <Sparse S>
S operator*(const S& a, const S& b) {
  return detail::from_parts<S>(detail::multiply(parts_of(a), parts_of(b)));
}

/// Elementwise, on a's pattern. `b` broadcasts: [rows, 1] scales rows, and [columns] columns.
template <Sparse S>
S operator*(const S& a, const Tensor& b) {
  return detail::from_parts<S>(detail::multiply(parts_of(a), b));
}

/// The same, with the dense operand first.
template <Sparse S>
S operator*(const Tensor& b, const S& a) {
  return a * b;
}

/// Divides each stored entry by the element of `b`, which broadcasts, at its position.
template <Sparse S>
S operator/(const S& a, const Tensor& b) {
  return detail::from_parts<S>(detail::divide(parts_of(a), b));
}

// With a scalar, the pattern stays as it is, duplicates and order included.

/// Scales each stored entry.
template <Sparse S>
S operator*(const S& a, Scalar b) {
  return a.with_values(a.values() * b);
}

/// The same, with the scalar first.
template <Sparse S>
S operator*(Scalar b, const S& a) {
  return a * b;
}

/// Divides each stored entry. Not for integers.
template <Sparse S>
S operator/(const S& a, Scalar b) {
  return a.with_values(a.values() / b);
}

/// Negates each stored entry.
template <Sparse S>
S operator-(const S& a) {
  return a.with_values(-a.values());
}

/// The complex conjugate, so `conj(a).transpose()` is Aᴴ.
template <Sparse S>
S conj(const S& a) {
  return a.with_values(conj(a.values()));
}

// ---- Rows and columns

/// Over each row's stored entries. For real floating dtypes.
template <Sparse S>
S softmax(const S& a) {
  return detail::from_parts<S>(detail::softmax(parts_of(a)));
}

/// The sum of all entries, with shape `{}`.
template <Sparse S>
Tensor sum(const S& a) {
  return sum(a.values());
}

/// The dense sum along `dim`, which is dropped: -1 gives each row's sum, and -2 each column's.
template <Sparse S>
Tensor sum(const S& a, int dim) {
  return detail::sum(parts_of(a), dim);
}

// ---- Parts of a matrix; see also the member `slice`

/// Rows, columns or batch items, in the given order. An index may repeat, or count from the end.
template <Sparse S>
S index_select(const S& a, int dim, Indices indices) {
  return detail::from_parts<S>(detail::index_select(parts_of(a), dim, indices));
}

/// The given rows and columns, in the given order. An index may repeat, or count from the end.
/// The time follows the indices and the entries in those rows, once `a` is sorted.
template <Sparse S>
S submatrix(const S& a, Indices rows, Indices cols) {
  return detail::from_parts<S>(detail::submatrix(parts_of(a), rows, cols));
}

/// The entries with column - row <= offset.
template <Sparse S>
S tril(const S& a, std::int64_t offset = 0) {
  return detail::from_parts<S>(detail::tril(parts_of(a), offset));
}

/// The entries with column - row >= offset.
template <Sparse S>
S triu(const S& a, std::int64_t offset = 0) {
  return detail::from_parts<S>(detail::triu(parts_of(a), offset));
}

/// Drops the entries whose magnitude is at most `threshold` in every item of the batch. NaN stays.
/// It reads the values, so it is a DeviceError on `meta`.
template <Sparse S>
S prune(const S& a, double threshold = 0) {
  return detail::from_parts<S>(detail::prune(parts_of(a), threshold));
}

/// Keeps the entries of largest magnitude in any item; of equal ones, the first.
template <Sparse S>
S prune(const S& a, TopK top) {
  return detail::from_parts<S>(detail::prune(parts_of(a), top));
}

/// The dense [batch..., length] elements with column - row = offset; 0 where none is stored.
template <Sparse S>
Tensor diagonal(const S& a, std::int64_t offset = 0) {
  return detail::diagonal(parts_of(a), offset);
}

// ---- New matrices

/// The square matrix with a copy of `values`, [batch..., n], on its diagonal.
template <Sparse S = CsrTensor>
S diag(const Tensor& values) {
  return detail::from_parts<S>(detail::diag(detail::layout_of<S>(), values));
}

/// The n × n identity.
template <Sparse S = CsrTensor>
S sparse_eye(std::int64_t n, Options options = {}) {
  return detail::from_parts<S>(detail::sparse_eye(detail::layout_of<S>(), n, options));
}

/// One or more blocks along the diagonal: a batch of matrices whose patterns differ. The values are
/// the blocks', one after another, duplicates and order included.
template <Sparse S>
S block_diag(const std::vector<S>& blocks) {
  std::vector<detail::SparseParts> parts;
  parts.reserve(blocks.size());
  for (const S& block : blocks) parts.push_back(parts_of(block));
  return detail::from_parts<S>(detail::block_diag(parts));
}

/// The same for a list, as in `block_diag({a, b})`.
template <Sparse S>
S block_diag(std::initializer_list<S> blocks) {
  return block_diag(std::vector<S>(blocks));
}

/// The matrix that has these rows of blocks, where `std::nullopt` is a block of zeros. Each row and
/// each column of blocks needs a matrix, to give its size. Batch dimensions broadcast.
template <Sparse S = AnySparse>
S bmat(const std::vector<std::vector<std::optional<S>>>& blocks) {
  detail::BlockGrid parts(blocks.size());
  for (std::size_t row = 0; row < blocks.size(); ++row) {
    for (const std::optional<S>& block : blocks[row])
      parts[row].push_back(block ? std::optional(parts_of(*block)) : std::nullopt);
  }
  return detail::from_parts<S>(detail::bmat(parts));
}
/// The same for a braced list of CSR blocks, such as `{{a, b}, {c, std::nullopt}}`.
inline CsrTensor bmat(const std::vector<std::vector<std::optional<CsrTensor>>>& blocks) {
  return bmat<CsrTensor>(blocks);
}
/// The same for COO.
inline CooTensor bmat(const std::vector<std::vector<std::optional<CooTensor>>>& blocks) {
  return bmat<CooTensor>(blocks);
}

/// The Kronecker product: a block `a[i, j] * b` for each stored entry of `a`. Batch dimensions
/// broadcast. The result's pattern is cached, within a budget, while both operands' live.
template <Sparse S>
S kron(const S& a, const S& b) {
  return detail::from_parts<S>(detail::kron(parts_of(a), parts_of(b)));
}

/// The whole Hermitian matrix, from the triangle of `a` that is `stored`. As in LAPACK, the other
/// triangle and the imaginary parts of the diagonal are ignored. The result's pattern is cached.
template <Sparse S>
S hermitian(const S& a, Triangle stored) {
  return detail::from_parts<S>(detail::hermitian(parts_of(a), stored));
}

}  // namespace spgrad
