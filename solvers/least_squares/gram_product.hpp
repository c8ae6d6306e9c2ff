#pragma once

#include "solvers/least_squares/scaled_matrix.hpp"

namespace spgrad::detail::least_squares {

// Aᴴ A x.
Tensor gram_product(const HostMatrix& a, const HostMatrix& adjoint, const Tensor& x);

}  // namespace spgrad::detail::least_squares
