// Matrices that are put together along the diagonal.
#include <numeric>
#include <spgrad/factories.hpp>
#include <spgrad/sparse_ops.hpp>

#include "sparse/ops/parts.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/checks.hpp"

namespace spgrad::detail {
namespace {

Pattern::Ptr diagonal_pattern(std::int64_t n) {
  Pattern::Coordinates places(n);
  std::iota(places.begin(), places.end(), 0);
  return Pattern::listed(n, n, places, places);
}

}  // namespace

SparseParts diag(SparseLayout layout, const Tensor& values) {
  const OpScope scope("diag");
  if (values.shape().empty())
    fail<ShapeError>("the values are a scalar; give them as [batch..., n]");
  const std::int64_t n = values.shape().back();
  check_size({n, n});
  return make_parts(layout, *diagonal_pattern(n), values.clone());
}

SparseParts sparse_eye(SparseLayout layout, std::int64_t n, Options options) {
  const OpScope scope("sparse_eye");
  check_size({n, n});
  const Tensor values = ones({n}, options);
  return make_parts(layout, *diagonal_pattern(n), values);
}

SparseParts block_diag(const std::vector<SparseParts>& blocks) {
  const OpScope scope("block_diag");
  if (blocks.empty()) fail<ShapeError>("there are no blocks; give at least one");
  Shape batch;
  Shape size{0, 0};
  std::int64_t nnz = 0;
  for (const SparseParts& block : blocks) {
    check_alike(blocks[0].values, block.values);
    batch = check_broadcast(batch, values_batch(block.values));
    size = {size[0] + block.pattern->rows(), size[1] + block.pattern->cols()};
    nnz += block.pattern->nnz();
  }
  check_size(size);

  Pattern::Coordinates rows;
  Pattern::Coordinates cols;
  rows.reserve(nnz);
  cols.reserve(nnz);
  std::vector<Tensor> values;
  std::int32_t top = 0;
  std::int32_t left = 0;
  for (const SparseParts& block : blocks) {
    for (const std::int32_t row : block.pattern->row_indices()) rows.push_back(top + row);
    for (const std::int32_t col : block.pattern->col_indices()) cols.push_back(left + col);
    top += static_cast<std::int32_t>(block.pattern->rows());
    left += static_cast<std::int32_t>(block.pattern->cols());
    values.push_back(block.values.expand(join(batch, {-1})));
  }
  const auto pattern = Pattern::listed(size[0], size[1], std::move(rows), std::move(cols));
  const SparseParts whole = make_parts(blocks[0].layout, *pattern, cat(values, -1));
  // Blocks of either layout may follow one in CSR.
  return whole.layout == SparseLayout::csr ? canonical(whole) : whole;
}

}  // namespace spgrad::detail
