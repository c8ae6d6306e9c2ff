// The matrix that a route works with: tall, on the host, and with its longest column near 1.
#pragma once

#include <memory>

#include "solvers/least_squares/column_ops.hpp"

namespace spgrad::detail::least_squares {

struct HostMatrix {
  const Pattern& pattern;  // canonical
  Tensor values;           // [nnz], in double precision

  HostMatrix adjoint() const;

  Tensor times(const Tensor& x) const;
  // These two are summed in twice double precision, and then rounded.
  Tensor precise_times(const Tensor& x) const;
  Tensor residual(const Tensor& b, const Tensor& x) const;
};

// Aᴴ (b − A x), for which not even b − A x is rounded. Where the residual is large, that would cost
// x as many digits as the condition number has.
Tensor normal_residual(const HostMatrix& a, const HostMatrix& adjoint, const Tensor& b,
                       const Tensor& x);

// The power of two that brings `size` to between 1 and 2, as far as a double's range allows.
double scale_for(double size);

enum class ColumnScaling {
  separate,  // which changes the answer if the matrix has a null space
  uniform
};

// B = A diag(scales). The scales are powers of two, so they round nothing.
struct ScaledMatrix {
  using Ptr = std::shared_ptr<const ScaledMatrix>;

  ScaledMatrix(const HostMatrix& a, ColumnScaling scaling);

  const HostMatrix& oriented(bool is_adjoint) const { return is_adjoint ? adjoint : forward; }
  // Zeroes the rows of x that meet B's columns of zeros.
  void clear_unused(const Tensor& x) const;
  // Two random columns of x, cleared so, which are the same on every call.
  Tensor random_columns() const;

  HostVector<double> column_norms;  // of B
  HostVector<double> scales;
  HostMatrix forward, adjoint;
  double norm;  // of B's longest column
  bool is_uniform, has_zero_columns;

 private:
  Tensor scale(const HostMatrix& a, ColumnScaling scaling);
};

}  // namespace spgrad::detail::least_squares
