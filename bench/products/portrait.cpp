#include "portrait.hpp"

#include <algorithm>

namespace spgrad::bench {
namespace {

// One side of the matrix, cut into near-equal blocks.
class Axis {
 public:
  explicit Axis(std::int64_t size) : size_(size), blocks_(std::min(size, most_blocks)) {}

  std::int64_t blocks() const { return blocks_; }
  std::int64_t block_of(std::int64_t index) const { return index * blocks_ / size_; }
  std::int64_t length(std::int64_t block) const { return start(block + 1) - start(block); }

 private:
  static constexpr std::int64_t most_blocks = 64;

  std::int64_t start(std::int64_t block) const { return (block * size_ + blocks_ - 1) / blocks_; }

  std::int64_t size_;
  std::int64_t blocks_;
};

}  // namespace

Portrait portrait_of(const Matrix& a) {
  const Axis down(a.rows);
  const Axis across(a.cols);
  std::vector grid(down.blocks(), std::vector<double>(across.blocks()));
  for (std::int32_t row = 0; row < a.rows; ++row) {
    std::vector<double>& counts = grid[down.block_of(row)];
    for (std::int32_t entry = a.row_offsets[row]; entry < a.row_offsets[row + 1]; ++entry) {
      ++counts[across.block_of(a.col_indices[entry])];
    }
  }
  for (std::int64_t i = 0; i < down.blocks(); ++i) {
    for (std::int64_t j = 0; j < across.blocks(); ++j) {
      grid[i][j] /= static_cast<double>(down.length(i) * across.length(j));
    }
  }
  return {a.name, a.rows, a.cols, a.nnz(), grid};
}

}  // namespace spgrad::bench
