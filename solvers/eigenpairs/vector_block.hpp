// Long vectors, alone or a few at a time. A row of a full block is one cache line, which is what
// the factors' substitution, the sparse product and the dense kernel all take fastest. No result
// depends on the number of threads.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "solvers/eigenpairs/small_matrix.hpp"
#include "src/backend/solver_kernels.hpp"
#include "src/core/recycled_block.hpp"

namespace spgrad::detail::spectral {

template <class W>
inline constexpr std::int64_t block_width = line_of<W>;

template <class W>
using PerColumn = std::array<double, block_width<W>>;

template <class W>
PerColumn<W> in_every_column(double value) {
  PerColumn<W> result;
  result.fill(value);
  return result;
}

// Columns that aren't in use hold zeros.
template <class W>
class VectorBlock {
 public:
  // Uninitialised. The width is 1, or that of a full block.
  explicit VectorBlock(std::int64_t rows, std::int64_t width = block_width<W>)
      : rows_(rows), width_(width), memory_(checked_bytes(rows, width * sizeof(W))) {}
  static VectorBlock zeros(std::int64_t rows, std::int64_t width = block_width<W>);
  VectorBlock clone() const;

  std::int64_t rows() const { return rows_; }
  std::int64_t width() const { return width_; }
  W* operator[](std::int64_t row) { return memory_.data<W>() + row * width_; }
  const W* operator[](std::int64_t row) const { return memory_.data<W>() + row * width_; }

  // Column by column: this = own × this + other × x.
  void mix(const PerColumn<W>& own, const PerColumn<W>& other, const VectorBlock& x);
  void subtract(const VectorBlock& x) { mix(in_every_column<W>(1), in_every_column<W>(-1), x); }
  // this = x_weight × x + y_weight × y − this.
  void recur(double x_weight, const VectorBlock& x, double y_weight, const VectorBlock& y);
  // The real part of each column's inner product with x's.
  PerColumn<W> dots(const VectorBlock& x) const;
  // This block times the matrix on this pattern.
  VectorBlock multiplied_by(const CsrView& pattern, const W* values) const;
  // As an operand of the CPU's kernels.
  Matrices matrices() const;

  // Below, V is these blocks of one width side by side, and h has a row for each of V's columns.
  using Span = std::span<const VectorBlock>;
  // Vᴴ times this.
  SmallMatrix<W> inner_products(Span v) const;
  // this −= V h.
  void subtract_combination(Span v, const SmallMatrix<W>& h);
  // V h.
  static VectorBlock combination(Span v, SmallMatrix<W> h);

 private:
  void update(Span v, const SmallMatrix<W>& h, bool overwrites);

  std::int64_t rows_, width_;
  RecycledBlock memory_;
};

template <class W>
std::int64_t columns_in(std::span<const VectorBlock<W>> v) {
  return v.empty() ? 0 : std::ssize(v) * v[0].width();
}

template <class W>
using VectorBlocks = std::vector<VectorBlock<W>>;

// The same sequence in every call of eigsh, so that results repeat.
class RandomVectors {
 public:
  template <class W>
  void fill(VectorBlock<W>& block, std::int64_t first_column, std::int64_t end_column);

  template <class W>
  VectorBlock<W> block(std::int64_t rows, std::int64_t width, std::int64_t columns) {
    auto result = VectorBlock<W>::zeros(rows, width);
    fill(result, 0, columns);
    return result;
  }

 private:
  std::uint64_t seed_ = 0;
};

}  // namespace spgrad::detail::spectral
