// Nonlinear systems with a sparse Jacobian, with gradients.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <spgrad/layout.hpp>
#include <spgrad/solvers.hpp>
#include <spgrad/sparse.hpp>
#include <spgrad/tensor.hpp>
#include <vector>

namespace spgrad {

/// Maps the unknowns [n] to a residual [n], with differentiable ops.
using ResidualFunction =
    std::function<Tensor(const Tensor& u, const std::vector<Tensor>& parameters)>;

/// How `find_root` works.
struct RootOptions {
  /// The largest norm of the residual to accept. Without one, it goes on to near rounding.
  std::optional<double> tolerance = {};
  std::int64_t max_iterations = 50;  ///< Of Newton's method.
  SolveOptions linear = {};          ///< For each Newton step, and for the adjoint solve.
};

namespace detail {
SPGRAD_API Tensor find_root(const ResidualFunction& residual, const SparseParts& pattern,
                            const Tensor& guess, const std::vector<Tensor>& parameters,
                            const RootOptions& options);
}  // namespace detail

/// The u with `residual(u, parameters) = 0`, by Newton's method with a line search from `guess`.
/// `pattern` stores an entry wherever the Jacobian may have one; its values aren't read. The
/// parameters get first derivatives, from one adjoint solve; `residual` may capture nothing else
/// that requires grad, and isn't kept. If no root is found, that is a ConvergenceError.
template <Sparse S>
Tensor find_root(const ResidualFunction& residual, const S& pattern, const Tensor& guess,
                 const std::vector<Tensor>& parameters, RootOptions options = {}) {
  return detail::find_root(residual, parts_of(pattern), guess, parameters, options);
}

}  // namespace spgrad
