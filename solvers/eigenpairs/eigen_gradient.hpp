// The gradients of eigenpairs, from first-order perturbation theory. They are of low rank, so only
// their factors are formed here.
#pragma once

#include "solvers/eigenpairs/eigen_search.hpp"

namespace spgrad::detail::spectral {

// With X the locked vectors, the pencil's matrices have the Hermitian parts of `of_matrix` Xᴴ and
// `of_mass` Xᴴ as their gradients.
template <class W>
struct GradientFactors {
  VectorBlocks<W> of_matrix, of_mass;
};

// Each takes the finite gradient of the caller's values [k], or vectors [n, k], which was computed
// to within `epsilon`. Each throws a SolveError if the loss has no gradient.
template <class W>
GradientFactors<W> values_gradient(const Eigensystem<W>& system, const double* gradient,
                                   double epsilon);
template <class W>
GradientFactors<W> vectors_gradient(const Eigensystem<W>& system, const W* gradient,
                                    double epsilon);

}  // namespace spgrad::detail::spectral
