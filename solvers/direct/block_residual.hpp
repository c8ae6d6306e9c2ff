// Passes over a block of right-hand sides.
#pragma once

#include <vector>

#include "solvers/direct/factors.hpp"

namespace spgrad::detail {

template <class W>
HostVector<double> copy_column(const Block<const W>& x, std::int64_t rows, std::int64_t col) {
  HostVector<double> column(rows * parts_in<W>);
  for (std::int64_t i = 0; i < rows; ++i) elements<W>(Column(column))[i] = x[i][col];
  return column;
}

// How well a column of x solves A x = b.
struct Fit {
  double residual = 0;  // ‖b − A x‖ / ‖b‖, or 0 where b is 0
  // The least change in A and b, relative to each element, that would make x exact (Oettli and
  // Prager).
  double backward_error = 0;
  // ‖r‖ + ε ‖|A| |x| + |b|‖ with a weight for each row, which bounds the exact residual.
  double weighted_residual = 0;
  double x_norm = 0;
  bool has_overflowed = false;
};

template <class W>
std::vector<Fit> measure_fits(const SquareMatrix& a, const Block<const W>& x,
                              const Block<const W>& b, ConstColumn weights);

// out = b − A x, summed in twice double precision and then rounded.
template <class W>
void precise_residual(const Block<W>& out, const SquareMatrix& a, const Block<const W>& x,
                      const Block<const W>& b);

template <class W>
std::vector<double> column_norms(const Block<const W>& x, std::int64_t rows);

// To the caller's precision. Returns whether it is then finite.
template <class W>
bool round_block(const SquareMatrix& a, const Block<W>& x) {
  const bool is_contiguous = x.stride == x.width;
  const std::size_t parts = (is_contiguous ? a.size() : 1) * x.width * parts_in<W>;
  for (std::int64_t row = 0; row < (is_contiguous ? 1 : a.size()); ++row) {
    const Column run(reinterpret_cast<double*>(x[row]), parts);
    round_to(a.dtype(), run);
    if (find_not_finite(run)) return false;
  }
  return true;
}

}  // namespace spgrad::detail
