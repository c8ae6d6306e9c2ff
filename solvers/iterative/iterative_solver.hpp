#pragma once

#include "solvers/null_space.hpp"
#include "solvers/solver.hpp"

namespace spgrad::detail {

// The solver of a stored matrix by an iterative method or, with a null space, by any. `earlier` is
// null, or what this gave for the same options and pattern.
std::unique_ptr<const Solver> iterative_solver(const SquareMatrix& matrix,
                                               const SolveOptions& options,
                                               std::shared_ptr<const NullSpace> null_space,
                                               const Solver* earlier);

}  // namespace spgrad::detail
