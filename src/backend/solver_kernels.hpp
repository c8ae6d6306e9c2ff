// The dense and vector kernels of the direct solvers, which run on the host whatever the device.
// W is double or std::complex<double>.
#pragma once

#include <array>
#include <complex>

#include "src/backend/trapezoid.hpp"
#include "src/core/view.hpp"

namespace spgrad::detail {

template <class W>
inline constexpr std::int64_t parts_in = sizeof(W) / sizeof(double);
// The elements in a cache line, which is also the widest vector.
template <class W>
inline constexpr std::int64_t line_of = 64 / sizeof(W);
// The right-hand sides that a tile of registers holds.
template <class W>
inline constexpr std::int64_t tile_width = 3 * line_of<W>;

// Right-hand sides, or their solutions, row by row.
template <class W>
struct Block {
  W* data;
  std::int64_t stride, width;

  W* operator[](std::int64_t row) const { return data + row * stride; }
  operator Block<const W>() const { return {data, stride, width}; }
};

// c −= a b, where c is stored by columns. An element's bits don't depend on its place in c.
template <class W>
struct DenseProduct {
  W* c;
  std::int64_t c_stride;
  Multiplicand<W> a, b;
  std::int64_t rows, cols, depth;  // the rows fill whole lines
  bool conjugates_b = false;
  bool overwrites = false;  // c = −a b
};

// The columns of a front that may be eliminated, and the pivots among them that have yet to update
// the rest. A front is L D Vᴴ. Side 0 is its lower triangle and becomes L; side 1 is that of its
// adjoint and becomes V. A Hermitian front has side 0 alone.
template <class W>
struct Panel {
  std::array<Trapezoid<W>, 2> sides;
  // L D and V Dᴴ for the columns from `first` on, a strip of rows at a time.
  std::array<W*, 2> unscaled;
  std::int64_t strip_stride, first;
  int side_count;

  int other(int side) const { return side_count - 1 - side; }
  W& unscaled_at(int side, std::int64_t row, std::int64_t col) const {
    return unscaled[side][row / strip_rows * strip_stride + (col - first) * strip_rows +
                          row % strip_rows];
  }
};

// A column, with all earlier pivots applied. A complex number's size is that of its larger part.
template <class W>
struct Candidate {
  W diagonal;
  double largest;  // below the diagonal
};

struct PivotTest {
  double threshold = 0;  // the least ratio of a pivot to the largest entry in its column
  bool checks_row = false;
  bool must_be_positive = false;
};

// Of one right-hand side, or of its real or its imaginary parts. The first five are sums of
// squares, which may have overflowed.
template <class T>
struct ResidualSums {
  T residual, b, x, weighted_residual;
  T weighted_sizes;  // of |A| |x| + |b|
  T magnitude;       // the plain sum of that, which is 0 only if b is
  T backward_error;  // the largest ratio of the residual to that
};

// The rows [begin, end) of b − A x.
template <class W>
struct ResidualRows {
  CsrView pattern;
  const W* values;
  Block<const W> x, b;
  std::int64_t begin, end;
};

template <class W>
struct SolverKernels {
  void (*subtract_product)(const DenseProduct<W>& product);
  // Copies `depth` columns into strips, each of which is then contiguous.
  void (*pack)(W* strips, const Multiplicand<W>& a, std::int64_t rows, std::int64_t depth);

  // Applies the pivots [pending, done) to a copy of the column, and leaves that in `unscaled`.
  Candidate<W> (*fetch)(const Panel<W>& panel, int side, std::int64_t pending, std::int64_t done,
                        std::int64_t col);
  // Eliminates the columns from `begin` on with their own diagonals, and writes the inverses of
  // those. Returns `end`, or the first column that fails the test.
  std::int64_t (*eliminate)(const Panel<W>& panel, W* inverses, std::int64_t pending,
                            std::int64_t begin, std::int64_t end, const PivotTest& test);

  // x = L⁻¹ x and x = L⁻ᴴ x, where L is the identity plus the columns [begin, end) of `l`. `begin`
  // starts a strip. x is whole lines wide, or else one column as high as `l`, padded with zeros.
  using Substitute = void (*)(const Block<W>& x, std::int64_t rows, const Trapezoid<W>& l,
                              std::int64_t begin, std::int64_t end);
  Substitute forward, backward;

  // Writes the sums of each part of each column.
  void (*measure_residual)(ResidualSums<double>* sums, const ResidualRows<W>& rows,
                           const double* weights);
  // Summed in twice double precision, and then rounded.
  void (*precise_residual)(const Block<W>& out, const ResidualRows<W>& rows);
};

const SolverKernels<double>& solver_kernels(double tag);
const SolverKernels<std::complex<double>>& solver_kernels(std::complex<double> tag);

}  // namespace spgrad::detail
