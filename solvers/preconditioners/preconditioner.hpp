#pragma once

#include <functional>
#include <spgrad/solvers.hpp>

#include "solvers/direct/factors.hpp"

namespace spgrad::detail {

// M⁻¹ or M⁻ᴴ on the matrix's device: a diagonal, which a method can apply within its other passes;
// a function that sets its first argument; or neither, for the identity.
struct ApproximateInverse {
  std::optional<Tensor> diagonal{};
  std::function<void(const Tensor&, const Tensor&)> apply{};
};

// A preconditioner that has been set up from a matrix. It gives the inverse for one solve, whose
// vectors have the given dtype. Any number of threads may call it, and it must outlive its results.
using PreparedPreconditioner = std::function<ApproximateInverse(bool adjoint, DType dtype)>;

PreparedPreconditioner prepare_preconditioner(const SquareMatrix& a, const SolveOptions& options);

// Each is null where it breaks down. The first takes what has passed why_not_positive_definite.
std::unique_ptr<const Factors> incomplete_cholesky(const SquareMatrix& matrix);
std::unique_ptr<const Factors> incomplete_lu(const SquareMatrix& matrix);

}  // namespace spgrad::detail
