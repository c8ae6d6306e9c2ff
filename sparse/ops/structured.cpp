// Kronecker products and Hermitian matrices. Their patterns are cached, so that with new values the
// result has the same one, and keeps its plans and a solver's analysis.
#include <spgrad/sparse_ops.hpp>

#include "autograd/ops/ops.hpp"
#include "sparse/ops/parts.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/checks.hpp"

namespace spgrad::detail {
namespace {

// Where each row that has entries begins, and then where the last one ends.
Pattern::Offsets used_row_offsets(const Pattern& pattern) {
  const auto rows = pattern.row_indices();
  Pattern::Offsets offsets;
  for (std::int64_t e = 0; e < pattern.nnz(); ++e) {
    if (e == 0 || rows[e] != rows[e - 1]) offsets.push_back(e);
  }
  offsets.push_back(pattern.nnz());
  return offsets;
}

// `left` gives each entry's place in the outer product of the two operands' values.
Paired kronecker_pattern(const Pattern& a, const Pattern& b) {
  checked_bytes(a.nnz(), b.nnz() * sizeof(std::int64_t));
  const std::int64_t nnz = a.nnz() * b.nnz();
  const Pattern::Offsets a_offsets = used_row_offsets(a);
  const Pattern::Offsets b_offsets = used_row_offsets(b);
  Pattern::Coordinates rows(nnz);
  Pattern::Coordinates cols(nnz);
  const auto list = [&]<class I>(std::span<I> places) {
    std::int64_t next = 0;
    for (std::size_t i = 0; i + 1 < a_offsets.size(); ++i) {
      const std::int64_t top = a.row_indices()[a_offsets[i]] * b.rows();
      for (std::size_t j = 0; j + 1 < b_offsets.size(); ++j) {
        const auto row = static_cast<std::int32_t>(top + b.row_indices()[b_offsets[j]]);
        for (std::int64_t e = a_offsets[i]; e < a_offsets[i + 1]; ++e) {
          const std::int64_t left = a.col_indices()[e] * b.cols();
          for (std::int64_t f = b_offsets[j]; f < b_offsets[j + 1]; ++f, ++next) {
            rows[next] = row;
            cols[next] = static_cast<std::int32_t>(left + b.col_indices()[f]);
            places[next] = static_cast<I>(e * b.nnz() + f);
          }
        }
      }
    }
  };
  auto places = std::make_shared<IndexMap>(nnz, nnz, true, list);
  return {
      Pattern::listed(a.rows() * b.rows(), a.cols() * b.cols(), std::move(rows), std::move(cols)),
      std::move(places)};
}

// `left` gives each entry's source in `a`. `right` gives it in three copies of a's values, one
// after the other: for the stored triangle, for its mirror image and for the diagonal.
Paired mirrored_pattern(const Pattern& a, Triangle stored) {
  const auto a_rows = a.row_indices();
  const auto a_cols = a.col_indices();
  Pattern::Coordinates rows;
  Pattern::Coordinates cols;
  HostVector<std::int64_t> sources;
  const auto add = [&](std::int32_t row, std::int32_t col, std::int64_t source) {
    rows.push_back(row);
    cols.push_back(col);
    sources.push_back(source);
  };
  for (std::int64_t e = 0; e < a.nnz(); ++e) {
    const std::int32_t row = a_rows[e];
    const std::int32_t col = a_cols[e];
    if (row == col) {
      add(row, col, 2 * a.nnz() + e);
    } else if ((col < row) == (stored == Triangle::lower)) {
      add(row, col, e);
      add(a_cols[e], a_rows[e], a.nnz() + e);
    }
  }
  const SortedEntries sorted = sort_entries(a.rows(), a.cols(), rows, cols);
  const auto source = [&](std::int64_t e) { return sources[(*sorted.order)[e]]; };
  const std::int64_t nnz = std::ssize(sources);
  return {sorted.pattern,
          IndexMap::of(nnz, a.nnz(), false, [&](std::int64_t e) { return source(e) % a.nnz(); }),
          IndexMap::of(nnz, 3 * a.nnz(), true, source)};
}

}  // namespace

SparseParts kron(const SparseParts& a, const SparseParts& b) {
  const OpScope scope("kron");
  check_alike(a.values, b.values);
  const Shape batch = check_broadcast(values_batch(a.values), values_batch(b.values));
  check_size({a.pattern->rows() * b.pattern->rows(), a.pattern->cols() * b.pattern->cols()});
  const SparseParts left = canonical(a);
  const SparseParts right = canonical(b);
  const Paired product = PairCache::get(Pairing::kronecker, *left.pattern, *right.pattern, [&] {
    return kronecker_pattern(*left.pattern, *right.pattern);
  });
  const Tensor outer = left.values.unsqueeze(-1) * right.values.unsqueeze(-2);
  const Tensor terms = outer.reshape(join(batch, {product.pattern->nnz()}));
  return make_parts(a.layout, *product.pattern, gather(terms, batch.size(), *product.left));
}

SparseParts hermitian(const SparseParts& a, Triangle stored) {
  const OpScope scope("hermitian");
  if (a.pattern->rows() != a.pattern->cols())
    fail<ShapeError>("the matrix is {}; give a square one", a.shape);
  const SparseParts merged = canonical(a);
  const Pattern& source = *merged.pattern;
  const Pairing pairing = stored == Triangle::lower ? Pairing::from_lower : Pairing::from_upper;
  const Paired whole =
      PairCache::get(pairing, source, source, [&] { return mirrored_pattern(source, stored); });
  const Tensor& x = merged.values;
  if (!is_complex(x.dtype()))
    return make_parts(a.layout, *whole.pattern, gather(x, entry_dim(x), *whole.left));
  const Tensor forms = cat({x, conj(x), real(x).to(x.dtype())}, -1);
  return make_parts(a.layout, *whole.pattern, gather(forms, entry_dim(x), *whole.right));
}

}  // namespace spgrad::detail
