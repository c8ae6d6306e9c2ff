#include "sparse/ops/parts.hpp"

#include <algorithm>

#include "autograd/ops/ops.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/checks.hpp"

namespace spgrad::detail {

void check_size(const Shape& size) {
  if (size.size() != 2) {
    fail<ShapeError>("the size is {}; give {{rows, columns}}, and any batch through the values",
                     size);
  }
  if (std::min(size[0], size[1]) < 0 || std::max(size[0], size[1]) > INT32_MAX) {
    fail<ShapeError>("the size is {}; rows and columns go from 0 to {}", size, INT32_MAX);
  }
}

Shape values_batch(const Tensor& values) { return without_dim(values.shape(), entry_dim(values)); }

ProductOperand product_operand(const SparseParts& a, bool transpose) {
  return {a.layout == SparseLayout::csr ? "a CSR matrix" : "a COO matrix", a.shape, a.values,
          transpose};
}

SparseParts make_parts(SparseLayout layout, const Pattern& pattern, const Tensor& values) {
  const Shape& given = values.shape();
  if (given.empty() || given.back() != pattern.nnz()) {
    fail<ShapeError>("the values have shape {} for {} entries; make that their last dimension",
                     given, pattern.nnz());
  }
  Shape shape = join(subshape(given, 0, entry_dim(values)), {pattern.rows(), pattern.cols()});
  if (shape.size() > max_rank) check_shape(shape);
  return {layout, pattern.share(), values, std::move(shape)};
}

SparseParts canonical(const SparseParts& sparse) {
  const Pattern& pattern = *sparse.pattern;
  if (pattern.is_canonical()) return sparse;
  return make_parts(sparse.layout, pattern.canonical(),
                    scatter_add(sparse.values, entry_dim(sparse.values), pattern.merge_map()));
}

SparseParts canonical(const SparseParts& sparse, DType dtype) {
  return canonical(make_parts(sparse.layout, *sparse.pattern, sparse.values.to(dtype)));
}

SparseParts merged_copy(const SparseParts& sparse, SparseLayout layout) {
  SparseParts result = canonical(sparse);
  if (sparse.pattern->is_canonical()) result.values = sparse.values.clone();
  result.layout = layout;
  return result;
}

SparseParts transposed(const SparseParts& sparse) {
  const auto [layout, pattern, values, shape] = canonical(sparse);
  return make_parts(layout, pattern->transposed(),
                    gather(values, entry_dim(values), pattern->transpose_map()));
}

}  // namespace spgrad::detail
