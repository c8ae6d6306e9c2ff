#pragma once

#include <functional>
#include <spgrad/solvers.hpp>

#include "solvers/square_matrix.hpp"

namespace spgrad::detail {

// M⁻¹ or M⁻ᴴ on the matrix's device: a diagonal [n], which a method can apply within its other
// passes; a function; or neither, for the identity. It serves one solve, on one thread.
struct ApproximateInverse {
  std::optional<Tensor> diagonal{};
  // out = M⁻¹ r, for contiguous blocks [n, k] that don't overlap. k may differ between calls.
  std::function<void(const Tensor& out, const Tensor& r)> apply{};
};

// A preconditioner that has been set up from a matrix. Any number of threads may use it.
class PreparedPreconditioner : public Interface {
 public:
  // For a solve whose blocks have `dtype`: the matrix's own, or its wide one. This must outlive it.
  virtual ApproximateInverse inverse(bool adjoint, DType dtype) const = 0;
};

struct PreconditionerSetup {
  // For cg and minres. The matrix is then Hermitian within rounding, and M must be positive
  // definite.
  bool is_hermitian = false;
  // [n, k], finite, contiguous, on the host and in the matrix's wide dtype. If `is_singular`, the
  // matrix has a null space, which the method keeps out of every r and removes from every result.
  std::optional<Tensor> near_null_space{};
  bool is_singular = false;
  // One of the same kind and setup, for other values on the same pattern. Only read during set-up.
  const PreparedPreconditioner* earlier = nullptr;
};

using PreconditionerChoice = decltype(SolveOptions::preconditioner);
using PreconditionerPtr = std::unique_ptr<const PreparedPreconditioner>;

// The matrix is finite, and outlives the result. A SolveError says why a set-up has failed.
PreconditionerPtr prepare_preconditioner(const SquareMatrix& a, const PreconditionerChoice& choice,
                                         const PreconditionerSetup& setup);

// The kinds. The first calls the user's functions with vectors of `dtype`.
PreconditionerPtr custom_preconditioner(const CustomPreconditioner& functions, DType dtype);
PreconditionerPtr identity_preconditioner();
PreconditionerPtr incomplete_preconditioner(const SquareMatrix& a,
                                            const PreconditionerSetup& setup);
PreconditionerPtr multigrid_preconditioner(const SquareMatrix& a, const PreconditionerSetup& setup);

}  // namespace spgrad::detail
