// Elementwise arithmetic with a sparse operand: the patterns decide which values meet, and a dense
// op does the rest, gradient included.
#include <spgrad/sparse_ops.hpp>

#include "autograd/ops/ops.hpp"
#include "sparse/ops/parts.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/checks.hpp"

namespace spgrad::detail {
namespace {

Shape size_of(const SparseParts& a) { return {a.pattern->rows(), a.pattern->cols()}; }

void check_same_size(const SparseParts& a, const SparseParts& b) {
  check_alike(a.values, b.values);
  if (size_of(a) != size_of(b) || !broadcast_shapes(a.shape, b.shape)) {
    fail<ShapeError>(
        "the operands are {} and {}; give them equal rows and columns, and batch dimensions that "
        "broadcast",
        a.shape, b.shape);
  }
}

// Walks both patterns in order. A union maps each operand's entries to the result's; an
// intersection maps the result's to each operand's.
Paired merge(Pairing pairing, const Pattern& a, const Pattern& b) {
  const bool is_union = pairing == Pairing::union_of;
  const auto keys = [](const Pattern& pattern) {
    return [rows = pattern.row_indices(), cols = pattern.col_indices()](std::int64_t e) {
      return e < std::ssize(rows) ? std::int64_t{rows[e]} << 32 | cols[e] : INT64_MAX;
    };
  };
  const auto key_a = keys(a);
  const auto key_b = keys(b);
  Pattern::Coordinates rows;
  Pattern::Coordinates cols;
  HostVector<std::int64_t> left;
  HostVector<std::int64_t> right;
  for (std::int64_t i = 0, j = 0; i < a.nnz() || j < b.nnz();) {
    const std::int64_t key = std::min(key_a(i), key_b(j));
    const bool in_a = key_a(i) == key;
    const bool in_b = key_b(j) == key;
    if (is_union || (in_a && in_b)) {
      if (in_a) left.push_back(is_union ? std::ssize(rows) : i);
      if (in_b) right.push_back(is_union ? std::ssize(rows) : j);
      rows.push_back(static_cast<std::int32_t>(key >> 32));
      cols.push_back(static_cast<std::int32_t>(key));
    }
    i += in_a ? 1 : 0;
    j += in_b ? 1 : 0;
  }
  const std::int64_t count = std::ssize(rows);
  return {Pattern::listed(a.rows(), a.cols(), std::move(rows), std::move(cols)),
          IndexMap::from(left, is_union ? count : a.nnz(), true),
          IndexMap::from(right, is_union ? count : b.nnz(), true)};
}

template <class Combine>
SparseParts combine(Pairing pairing, const SparseParts& a, const SparseParts& b, Combine dense_op) {
  check_same_size(a, b);
  const SparseParts left = canonical(a);
  const SparseParts right = canonical(b);
  if (left.pattern == right.pattern)
    return make_parts(a.layout, *left.pattern, dense_op(left.values, right.values));
  const Paired paired = PairCache::get(pairing, *left.pattern, *right.pattern, [&] {
    return merge(pairing, *left.pattern, *right.pattern);
  });
  const auto align = pairing == Pairing::union_of ? scatter_add : gather;
  return make_parts(a.layout, *paired.pattern,
                    dense_op(align(left.values, entry_dim(left.values), *paired.left),
                             align(right.values, entry_dim(right.values), *paired.right)));
}

// The elements of a dense tensor that broadcasts to the matrix, at its entries.
Tensor at_entries(const Pattern& pattern, Tensor dense) {
  while (dense.shape().size() < 2) dense = dense.unsqueeze(0);
  for (const int dim : {-2, -1}) {
    // An expanded constant is read where it lies, as laying it out could take rows × columns.
    if (dense.strides().end()[dim] == 0 && !dense.requires_grad()) dense = dense.slice(dim, 0, 1);
  }
  const std::int64_t rows = dense.shape().end()[-2];
  const std::int64_t cols = dense.shape().end()[-1];
  Tensor flat = dense.reshape(join(batch_of(dense.shape()), {rows * cols}));
  if (rows == 1 && cols == 1) return flat;
  return gather(flat, entry_dim(flat),
                rows == 1   ? pattern.col_map()
                : cols == 1 ? pattern.row_map()
                            : pattern.dense_map());
}

template <class Combine>
SparseParts combine(const SparseParts& a, const Tensor& b, Combine dense_op) {
  check_alike(a.values, b);
  const Shape shape = check_broadcast(a.shape, b.shape());
  if (subshape(shape, shape.size() - 2, shape.size()) != size_of(a)) {
    fail<ShapeError>(
        "shape {} would stretch the sparse operand {}; give it that many rows and columns, or 1",
        b.shape(), a.shape);
  }
  const SparseParts merged = canonical(a);
  return make_parts(a.layout, *merged.pattern,
                    dense_op(merged.values, at_entries(*merged.pattern, b)));
}

}  // namespace

SparseParts add(const SparseParts& a, const SparseParts& b) {
  const OpScope scope("add");
  return combine(Pairing::union_of, a, b, std::plus());
}

SparseParts subtract(const SparseParts& a, const SparseParts& b) {
  const OpScope scope("sub");
  return combine(Pairing::union_of, a, b, std::minus());
}

SparseParts multiply(const SparseParts& a, const SparseParts& b) {
  const OpScope scope("mul");
  return combine(Pairing::intersection, a, b, std::multiplies());
}

SparseParts multiply(const SparseParts& a, const Tensor& b) {
  const OpScope scope("mul");
  return combine(a, b, std::multiplies());
}

SparseParts divide(const SparseParts& a, const Tensor& b) {
  const OpScope scope("div");
  return combine(a, b, std::divides());
}

}  // namespace spgrad::detail
