// The matrices of multigrid's set-up, which works on the host in double precision.
#pragma once

#include <cmath>
#include <complex>

#include "solvers/square_matrix.hpp"
#include "src/core/parallel.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail::multigrid {

// The elements of a contiguous host tensor.
template <class W>
W* data_of(const Tensor& x) {
  return reinterpret_cast<W*>(view_of(x).data);
}

// Calls visitor(pointer to those elements): to double, or to std::complex<double>.
template <class Visitor>
auto visit_data(const Tensor& x, const Visitor& visitor) {
  return is_complex(x.dtype()) ? visitor(data_of<std::complex<double>>(x))
                               : visitor(data_of<double>(x));
}

struct LevelMatrix {
  Pattern::Ptr pattern;  // canonical
  Tensor values;

  std::int64_t rows() const { return pattern->rows(); }
  // An uninitialised host tensor of the values' dtype.
  Tensor allocate(const Shape& shape) const { return raw::allocate(shape, options_of(values)); }

  template <class Visitor>
  auto visit(const Visitor& visitor) const {
    return visit_data(values, visitor);
  }

  LevelMatrix adjoint() const {
    return {pattern->transposed().share(),
            conjugated(raw::gather(values, 0, pattern->transpose_map()))};
  }

  // out = A x, for contiguous host vectors.
  void multiply(const Tensor& out, const Tensor& x) const {
    const auto block = [](const Tensor& v) { return lines_along(view_of(v), 0).as_matrices(); };
    backend_of(values).spmm(block(out), pattern->view(), block(values).transposed(), block(x));
  }
};

// Runs body(row) for every row, possibly at once.
template <class Body>
void for_each_row(const CsrView& a, const Body& body) {
  const double entries_per_row = static_cast<double>(a.nnz) / static_cast<double>(a.rows + 1);
  parallel_for(a.rows, 4 * (1 + entries_per_row), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row) body(row);
  });
}

// One of `count` items. The multiplier is a prime, which keeps the samples out of step with any
// grid.
inline std::int64_t sampled(std::int64_t sample, std::int64_t count) {
  return sample * 2654435761 % count;
}

// The modulus, without the guard against overflow that makes std::abs slow. Set-up keeps its
// matrices near 1; see Note [Scale].
inline double modulus(double x) { return std::abs(x); }
inline double modulus(std::complex<double> x) { return std::sqrt(std::norm(x)); }

}  // namespace spgrad::detail::multigrid
