// Brings the caller's matrix into the form that the hierarchy is built for.
//
// Note [Scale]. The finest level is the matrix with its rows turned so that the diagonal is
// positive, and divided by a power of two so that the diagonal lies around 1. So negative definite
// matrices and extreme scales need no care anywhere else. Most matrices are so already, and aren't
// copied.
#pragma once

#include "solvers/preconditioners/multigrid/level_matrix.hpp"

namespace spgrad::detail::multigrid {

// What the rows were multiplied by.
struct RowFactors {
  double scale = 1;
  std::optional<Tensor> phases{};  // [n, 1]
};

struct Finest {
  LevelMatrix a;
  Tensor diagonal;  // [n, 1]
  RowFactors factors;
  bool is_hermitian;
};

// If `is_definite`, the matrix is Hermitian, and the phases are left out, so that the
// preconditioner is positive. A SolveError says what multigrid can't serve.
Finest prepare_finest(const SquareMatrix& matrix, bool is_definite);

}  // namespace spgrad::detail::multigrid
