// Matrices that are put together from a diagonal, or from blocks.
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

// A matrix, with the row and column of the whole at which it starts.
struct PlacedBlock {
  const SparseParts& matrix;
  std::int64_t top, left;
};

// The entries of one or more blocks, in their order.
SparseParts assemble(const std::vector<PlacedBlock>& blocks, const Shape& size) {
  const SparseParts& first = blocks[0].matrix;
  Shape batch;
  std::int64_t nnz = 0;
  for (const PlacedBlock& block : blocks) {
    check_alike(first.values, block.matrix.values);
    batch = check_broadcast(batch, values_batch(block.matrix.values));
    nnz += block.matrix.pattern->nnz();
  }
  check_size(size);

  Pattern::Coordinates rows;
  Pattern::Coordinates cols;
  rows.reserve(nnz);
  cols.reserve(nnz);
  std::vector<Tensor> values;
  for (const auto& [matrix, top, left] : blocks) {
    for (const std::int32_t row : matrix.pattern->row_indices())
      rows.push_back(static_cast<std::int32_t>(top + row));
    for (const std::int32_t col : matrix.pattern->col_indices())
      cols.push_back(static_cast<std::int32_t>(left + col));
    values.push_back(matrix.values.expand(join(batch, {-1})));
  }
  const auto pattern = Pattern::listed(size[0], size[1], std::move(rows), std::move(cols));
  return make_parts(first.layout, *pattern, cat(values, -1));
}

enum class GridLines { rows, columns };

// Where each row or column of blocks starts, and then where the last one ends.
std::vector<std::int64_t> block_offsets(const BlockGrid& grid, GridLines lines) {
  const bool by_row = lines == GridLines::rows;
  const char* noun = by_row ? "row" : "column";
  const std::size_t count = by_row ? grid.size() : grid[0].size();
  const std::size_t length = by_row ? grid[0].size() : grid.size();
  std::vector<std::int64_t> offsets{0};
  for (std::size_t line = 0; line < count; ++line) {
    std::optional<std::int64_t> extent;
    for (std::size_t place = 0; place < length; ++place) {
      const auto [i, j] = by_row ? std::pair(line, place) : std::pair(place, line);
      const std::optional<SparseParts>& block = grid[i][j];
      if (!block) continue;
      const std::int64_t own = by_row ? block->pattern->rows() : block->pattern->cols();
      if (extent && own != *extent) {
        fail<ShapeError>("blocks[{}][{}] is {}; give it {} {}s, like those before it in its {}", i,
                         j, block->shape, *extent, noun, noun);
      }
      extent = own;
    }
    if (!extent) {
      fail<ShapeError>(
          "{} {} of the blocks has no matrix to give it a size; put in one without entries", noun,
          line);
    }
    offsets.push_back(offsets.back() + *extent);
  }
  return offsets;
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
  std::vector<PlacedBlock> placed;
  Shape size{0, 0};
  for (const SparseParts& block : blocks) {
    placed.push_back({block, size[0], size[1]});
    size = {size[0] + block.pattern->rows(), size[1] + block.pattern->cols()};
  }
  const SparseParts whole = assemble(placed, size);
  // Blocks of either layout may follow one in CSR.
  return whole.layout == SparseLayout::csr ? canonical(whole) : whole;
}

SparseParts bmat(const BlockGrid& blocks) {
  const OpScope scope("bmat");
  if (blocks.empty()) fail<ShapeError>("there are no blocks; give at least one");
  for (std::size_t i = 1; i < blocks.size(); ++i) {
    if (blocks[i].size() == blocks[0].size()) continue;
    fail<ShapeError>("row {} has {} blocks, and row 0 has {}; fill each gap with std::nullopt", i,
                     blocks[i].size(), blocks[0].size());
  }
  const std::vector<std::int64_t> tops = block_offsets(blocks, GridLines::rows);
  const std::vector<std::int64_t> lefts = block_offsets(blocks, GridLines::columns);
  std::vector<PlacedBlock> placed;
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    for (std::size_t j = 0; j < blocks[i].size(); ++j) {
      if (const auto& block = blocks[i][j]) placed.push_back({*block, tops[i], lefts[j]});
    }
  }
  return canonical(assemble(placed, {tops.back(), lefts.back()}));
}

}  // namespace spgrad::detail
