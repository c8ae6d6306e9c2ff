// Arithmetic on the columns of contiguous host tensors [rows, width] in double precision.
#pragma once

#include <vector>

#include "solvers/direct/factors.hpp"

namespace spgrad::detail::least_squares {

// One real number for each column.
using PerColumn = std::vector<double>;

// Without the standard's recovery of infinities, which would keep loops from vectorising.
inline double plain_product(double a, double b) { return a * b; }
inline std::complex<double> plain_product(std::complex<double> a, std::complex<double> b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

// Calls body(W{}), where W is the type of x's elements.
template <class Body>
auto with_element_type(const Tensor& x, const Body& body) {
  return is_complex(x.dtype()) ? body(std::complex<double>{}) : body(double{});
}

template <class W>
Block<W> block_of(const Tensor& x) {
  return {elements<W>(column_of(x)), x.shape()[1], x.shape()[1]};
}

// The real part of each pair's inner product.
PerColumn dots(const Tensor& x, const Tensor& y);
PerColumn norms(const Tensor& x);
// The largest of those.
double largest_norm(const Tensor& x);
// The largest magnitude of a part in each column.
PerColumn peaks(const Tensor& x);

// y = alpha x + beta y.
void axpby(const PerColumn& alpha, const Tensor& x, const PerColumn& beta, const Tensor& y);
void axpby(double alpha, const Tensor& x, double beta, const Tensor& y);

// x(i, j) is multiplied by by_row[i] by_column[j]. An empty list is all ones.
void rescale(const Tensor& x, ConstColumn by_row, const PerColumn& by_column);

}  // namespace spgrad::detail::least_squares
