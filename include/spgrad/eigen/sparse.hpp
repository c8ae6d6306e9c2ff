// To and from Eigen's sparse matrices. A sparse vector is a matrix of one column, or of one row.
// Stored zeros stay stored.
#pragma once

#include <Eigen/SparseCore>
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <spgrad/eigen/common.hpp>
#include <spgrad/factories.hpp>
#include <spgrad/sparse.hpp>
#include <vector>

namespace spgrad {

namespace detail::eigen {

// A sparse expression whose entries lie in Eigen's arrays of offsets, indices and values.
template <class E>
concept StoredSparse = SparseExpression<E> && requires(const std::remove_cvref_t<E>& sparse) {
  sparse.valuePtr();
};

template <class E>
CsrTensor copy_from_sparse(const E& sparse) {
  // Eigen's public iterator would evaluate a product anew for each row.
  using Evaluator = Eigen::internal::evaluator<E>;
  constexpr bool row_major = has_flag<Evaluator>(Eigen::RowMajorBit);
  const Evaluator entries(sparse);
  std::vector<std::int64_t> outer;
  std::vector<std::int64_t> inner;
  std::vector<typename E::Scalar> values;
  for (Eigen::Index line = 0; line < (row_major ? sparse.rows() : sparse.cols()); ++line) {
    for (typename Evaluator::InnerIterator entry(entries, line); entry; ++entry) {
      outer.push_back(line);
      inner.push_back(entry.index());
      values.push_back(entry.value());
    }
  }
  const Tensor listed = borrow(elements_of<const E>(values.data()), {std::ssize(values)});
  return coo(row_major ? outer : inner, row_major ? inner : outer, listed,
             {sparse.rows(), sparse.cols()})
      .to_csr();
}

// Where each row of a row-major matrix, or each column, starts in `valuePtr()`, and the last ends.
template <class E>
std::vector<std::int64_t> outer_offsets(const E& sparse) {
  if (sparse.innerNonZeroPtr() != nullptr) {
    fail<ShapeError>("the matrix is not compressed, so its values have gaps; call ",
                     "makeCompressed() first, or copy it with from_eigen");
  }
  const auto* starts = sparse.outerIndexPtr();
  if (starts == nullptr) return {0, sparse.nonZeros()};  // a SparseVector has none
  std::vector<std::int64_t> offsets(starts, starts + sparse.outerSize() + 1);
  if (offsets[0] < 0 || !std::is_sorted(offsets.begin(), offsets.end())) {
    fail<IndexError>("outerIndexPtr() is negative or falls; give offsets that never decrease");
  }
  return offsets;
}

template <class I>
void check_rows_sorted(const std::vector<std::int64_t>& offsets, std::span<const I> cols) {
  for (std::size_t row = 0; row + 1 < offsets.size(); ++row) {
    const auto end = cols.begin() + offsets[row + 1];
    if (std::adjacent_find(cols.begin() + offsets[row], end, std::greater_equal()) != end) {
      fail<IndexError>("the columns of row ", row, " are unsorted or repeated, which a CsrTensor's",
                       " never are; copy the matrix with from_eigen");
    }
  }
}

template <class E>
auto borrow_sparse(E& writable) {
  const auto& sparse = writable;
  std::vector<std::int64_t> offsets = outer_offsets(sparse);
  // A block's offsets count from the start of the whole matrix.
  const std::int64_t first = offsets[0];
  for (std::int64_t& offset : offsets) offset -= first;
  const auto count = static_cast<std::size_t>(offsets.back());
  const std::span inner(sparse.innerIndexPtr() + first, count);
  const Tensor values = borrow(elements_of<E>(sparse.valuePtr() + first), {offsets.back()});
  const Shape size{sparse.rows(), sparse.cols()};
  if constexpr (has_flag<E>(Eigen::RowMajorBit)) {
    check_rows_sorted(offsets, inner);
    return csr(offsets, inner, values, size);
  } else {
    std::vector<std::int64_t> cols;
    cols.reserve(count);
    for (std::size_t col = 0; col + 1 < offsets.size(); ++col) {
      cols.resize(static_cast<std::size_t>(offsets[col + 1]), static_cast<std::int64_t>(col));
    }
    return coo(inner, cols, values, size);
  }
}

template <class I>
void check_index_holds(std::int64_t count, const char* what) {
  constexpr std::int64_t most = std::numeric_limits<I>::max();
  if (count > most) {
    fail<IndexError>("the matrix has ", count, ' ', what, ", but the Eigen type's StorageIndex",
                     " ends at ", most, "; ask for a type with a wider one");
  }
}

inline CsrTensor as_csr(const AnySparse& a) {
  return a.layout() == SparseLayout::csr ? a.as_csr() : a.to_csr();
}

template <class E, class S>
E copy_to_sparse(const S& sparse) {
  using I = typename E::StorageIndex;
  const Size size = checked_size<E>(sparse);
  check_index_holds<I>(size.rows, "rows");
  check_index_holds<I>(size.cols, "columns");
  const S host = sparse.detach().to(Device::cpu());
  // Column-major storage is the transpose's CSR.
  const CsrTensor lines = as_csr(E::IsRowMajor ? host : host.transpose());
  check_index_holds<I>(lines.nnz(), "entries");

  E out(size.rows, size.cols);
  out.resizeNonZeros(lines.nnz());
  const auto narrow = [](const auto& indices, I* target) {
    for (const auto index : indices) *target++ = static_cast<I>(index);
  };
  if constexpr (!is_vector<E>) narrow(lines.row_offsets(), out.outerIndexPtr());
  narrow(lines.col_indices(), out.innerIndexPtr());
  borrow(elements_of<E>(out.valuePtr()), {lines.nnz()}).copy_(lines.values());
  return out;
}

}  // namespace detail::eigen

/// A sparse tensor over the values of a compressed matrix, map or run of outer vectors: a CsrTensor
/// if that is row-major, else a CooTensor. Either way `values()` and its gradient are in storage
/// order. The values must outlive it and stay in place, and are read-only if `sparse` is.
/// The indices are checked and copied, in O(nnz).
template <detail::eigen::StoredSparse E>
auto borrow(E&& sparse) requires(!detail::eigen::Expiring<E>) {
  return detail::eigen::as_op("borrow", [&] { return detail::eigen::borrow_sparse(sparse); });
}

/// A CPU tensor with the value of any sparse expression. Its indices may come in any order.
template <detail::eigen::SparseExpression E>
CsrTensor from_eigen(const E& sparse) {
  if constexpr (requires { sparse.outerSize(); }) {
    return detail::eigen::as_op("from_eigen",
                                [&] { return detail::eigen::copy_from_sparse(sparse.derived()); });
  } else {
    // A self-adjoint view can't be iterated, only assigned.
    Eigen::SparseMatrix<typename E::Scalar, Eigen::RowMajor, typename E::StorageIndex> whole;
    whole = sparse;
    return from_eigen(whole);
  }
}

/// A copy, from any device, as a compressed and sorted `Eigen::SparseMatrix` or `SparseVector`
/// whose scalar is the tensor's dtype. Duplicates are summed.
template <detail::eigen::SparseExpression E, Sparse S>
E to_eigen(const S& sparse) {
  return detail::eigen::as_op("to_eigen", [&] { return detail::eigen::copy_to_sparse<E>(sparse); });
}

/// The same for the nonzeros of a dense tensor.
template <detail::eigen::SparseExpression E>
E to_eigen(const Tensor& tensor) {
  return detail::eigen::as_op("to_eigen", [&] {
    const auto [rows, cols] = detail::eigen::checked_size<E>(tensor);
    return detail::eigen::copy_to_sparse<E>(to_csr(tensor.detach().reshape({rows, cols})));
  });
}

}  // namespace spgrad
