// A sparse tensor is a shared, immutable, validated pattern and a dense tensor of values.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <optional>
#include <span>
#include <spgrad/indices.hpp>
#include <spgrad/layout.hpp>
#include <spgrad/tensor.hpp>
#include <type_traits>

namespace spgrad {

namespace detail {

class Pattern;

template <Sparse S>
constexpr SparseLayout layout_of() {
  static_assert(!std::is_same_v<S, AnySparse>, "name a layout: CsrTensor or CooTensor");
  return std::is_same_v<S, CsrTensor> ? SparseLayout::csr : SparseLayout::coo;
}

// A sparse tensor of either layout: the form in which the compiled ops take one.
struct SparseParts {
  SparseLayout layout;
  std::shared_ptr<const Pattern> pattern;
  Tensor values;
  Shape shape;
};

// The public type around `parts`, whose layout is S's.
template <class S>
S from_parts(const SparseParts& parts) {
  return S(parts);
}

/// The members that CsrTensor, CooTensor and AnySparse share; S is one of the three.
template <class S>
class SPGRAD_API SparseTensor {
 public:
  /// [batch..., rows, columns]
  const Shape& shape() const { return parts_.shape; }
  /// [batch..., nnz]; shared, not copied.
  Tensor values() const { return parts_.values; }
  /// Stored entries in one matrix of the batch, zeros and duplicates included.
  std::int64_t nnz() const { return parts_.values.shape().back(); }
  /// The type of the values.
  DType dtype() const { return parts_.values.dtype(); }
  /// Where the values live. The pattern is always on the host too.
  Device device() const { return parts_.values.device(); }
  /// The column of each entry, in host memory that lives as long as the pattern.
  std::span<const std::int32_t> col_indices() const;

  /// Sparse layouts have no strides. Products broadcast a sparse operand without them.
  void strides() const = delete;
  /// Nor can they be expanded: batch the values with `with_values` instead.
  void expand(const Shape&) const = delete;

  /// Other values, [batch..., nnz], on the same pattern and its cached plans. O(1).
  S with_values(const Tensor& values) const;
  /// Shares the values if they are there already.
  S to(Device device) const;
  /// Shares the values if they have that dtype.
  S to(DType dtype) const;
  /// A copy of the values on the same pattern.
  S clone() const;
  /// The same values, outside the graph.
  S detach() const;
  /// Swaps rows and columns, with new values. COO keeps the order of its entries. O(nnz).
  S transpose() const;
  /// Rows, columns or batch items `begin:end:step`, as in Tensor's `slice`, but with new values.
  /// Duplicates are summed.
  S slice(int dim, std::int64_t begin, std::int64_t end, std::int64_t step = 1) const;
  /// CSR with new values; duplicates are summed. The sort is cached on the pattern.
  CsrTensor to_csr() const;
  /// COO with new values, in the same order. O(nnz).
  CooTensor to_coo() const;
  /// Duplicates are summed.
  Tensor to_dense() const;

  /// Whether the values require grad.
  bool requires_grad() const { return parts_.values.requires_grad(); }
  /// Calls `requires_grad_` on the values, and returns this tensor.
  S requires_grad_(bool required = true);
  /// The values' gradient on this pattern. With duplicates it would count a position more than
  /// once, so that is an AutogradError: read `values().grad()`.
  std::optional<S> grad() const;
  /// Afterwards `grad()` is empty.
  void zero_grad() { parts_.values.zero_grad(); }

 protected:
  explicit SparseTensor(const SparseParts& parts) : parts_(parts) {}
  SparseTensor(const SparseTensor&) = default;
  SparseTensor& operator=(const SparseTensor&) & = default;
  ~SparseTensor() = default;

 private:
  friend const SparseParts& parts_of(const SparseTensor& tensor) { return tensor.parts_; }

  SparseParts parts_;
};

}  // namespace detail

/// Compressed sparse rows: columns are sorted within each row, without duplicates.
class SPGRAD_API CsrTensor : public detail::SparseTensor<CsrTensor> {
 public:
  /// Another handle to the same pattern and values. Moving copies too.
  CsrTensor(const CsrTensor&) = default;
  CsrTensor& operator=(const CsrTensor&) & = default;
  ~CsrTensor() = default;

  /// Row i holds entries `row_offsets()[i]` up to `row_offsets()[i + 1]`.
  std::span<const std::int64_t> row_offsets() const;

 private:
  friend CsrTensor detail::from_parts<CsrTensor>(const detail::SparseParts& parts);
  explicit CsrTensor(const detail::SparseParts& parts) : SparseTensor(parts) {}
};

/// Coordinates, in the caller's order. Duplicates add up. It costs O(nnz) whatever its shape.
class SPGRAD_API CooTensor : public detail::SparseTensor<CooTensor> {
 public:
  /// Another handle to the same pattern and values. Moving copies too.
  CooTensor(const CooTensor&) = default;
  CooTensor& operator=(const CooTensor&) & = default;
  ~CooTensor() = default;

  /// The row of each entry, in host memory that lives as long as the pattern.
  std::span<const std::int32_t> row_indices() const;
  /// Sorted by row and column with duplicates summed, with new values.
  CooTensor coalesce() const;

 private:
  friend CooTensor detail::from_parts<CooTensor>(const detail::SparseParts& parts);
  explicit CooTensor(const detail::SparseParts& parts) : SparseTensor(parts) {}
};

/// A sparse tensor whose layout is chosen at run time, as in a binding or a container. Every sparse
/// op takes it. Where two operands differ in layout, the result has the first one's.
class SPGRAD_API AnySparse : public detail::SparseTensor<AnySparse> {
 public:
  /// Another handle to the same pattern and values.
  AnySparse(const CsrTensor& tensor) : SparseTensor(parts_of(tensor)) {}
  /// The same for COO.
  AnySparse(const CooTensor& tensor) : SparseTensor(parts_of(tensor)) {}
  /// Moving copies too.
  AnySparse(const AnySparse&) = default;
  AnySparse& operator=(const AnySparse&) & = default;
  ~AnySparse() = default;

  /// Which of the two it holds.
  SparseLayout layout() const { return parts_of(*this).layout; }
  /// The same tensor as its own type, in O(1). An Error if it is COO; `to_csr` converts.
  CsrTensor as_csr() const;
  /// The same tensor as its own type, in O(1). An Error if it is CSR; `to_coo` converts.
  CooTensor as_coo() const;

 private:
  friend AnySparse detail::from_parts<AnySparse>(const detail::SparseParts& parts);
  explicit AnySparse(const detail::SparseParts& parts) : SparseTensor(parts) {}
};

/// Prints the dtype and shape, then the entries in their stored order (the first and last of many).
SPGRAD_API std::ostream& operator<<(std::ostream& out, const AnySparse& tensor);
/// The same for CSR.
inline std::ostream& operator<<(std::ostream& out, const CsrTensor& a) {
  return out << AnySparse(a);
}
/// The same for COO.
inline std::ostream& operator<<(std::ostream& out, const CooTensor& a) {
  return out << AnySparse(a);
}

// In the constructors, `size` is {rows, columns}, each below 2³¹, and `values` is [batch..., nnz].
// The indices are checked and copied.

/// A CSR tensor that shares `values`. Unsorted or repeated columns are an IndexError.
SPGRAD_API CsrTensor csr(Indices row_offsets, Indices cols, const Tensor& values,
                         const Shape& size);
/// Sorts each row and sums duplicates, differentiably, into new values.
SPGRAD_API CsrTensor csr_from_unsorted(Indices row_offsets, Indices cols, const Tensor& values,
                                       const Shape& size);
/// A COO tensor that shares `values`.
SPGRAD_API CooTensor coo(Indices rows, Indices cols, const Tensor& values, const Shape& size);

/// Stores the positions of `dense`, [batch..., rows, columns], that are nonzero in any item.
SPGRAD_API CsrTensor to_csr(const Tensor& dense);
/// The same as COO, row by row.
SPGRAD_API CooTensor to_coo(const Tensor& dense);

}  // namespace spgrad
