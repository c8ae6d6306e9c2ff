// Matrices for the solvers' tests, and answers that owe nothing to the solvers.
#pragma once

#include <functional>
#include <spgrad/spgrad.hpp>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/random_matrices.hpp"

namespace spgrad::test {

using Methods = std::vector<Method>;

inline const Methods direct_methods{Method::automatic, Method::cholesky, Method::ldl, Method::lu};
inline const Methods iterative_methods{Method::cg, Method::minres, Method::bicgstab, Method::gmres};
inline const Methods all_methods{Method::automatic, Method::cholesky, Method::ldl,
                                 Method::lu,        Method::cg,       Method::minres,
                                 Method::bicgstab,  Method::gmres};
/// Those that take any non-singular matrix.
inline const Methods general_methods{Method::automatic, Method::lu, Method::bicgstab,
                                     Method::gmres};

/// Runs a subcase for each method.
void for_methods(const Methods& methods, const std::function<void(Method)>& body);
/// Runs a subcase for each dtype that the solvers take, on the device under test.
void for_solver_dtypes(const std::function<void(Options)>& body);

bool is_single(DType dtype);
/// On the device under test.
Options doubles();

// ---- Matrices, as triplets that are out of order and have duplicates

/// Diagonally dominant, with an unsymmetric pattern.
CooTensor dominant(Random& random, Index n, Options options, Shape batch = {});
/// Hermitian and diagonally dominant.
CooTensor positive_definite(Random& random, Index n, Options options, const Shape& batch = {});
/// The more general of the two that `method` takes.
CooTensor matrix_for(Method method, Random& random, Index n, Options options,
                     const Shape& batch = {});

/// Assembled from the edges of a grid, with conductivities of 1 or random ones. It is singular, as
/// with Neumann boundaries, unless a `leak` is added to the diagonal.
CooTensor laplacian(Index width, Index height, Options options, double leak = 0,
                    Random* conductivities = nullptr);

/// The nonzeros of an n × n matrix given row by row, in float64.
CsrTensor square(Index n, const std::vector<double>& elements);

// ---- Answers

Entries entries_of(const CooTensor& a);

/// The conjugate transpose.
Tensor adjoint_of(const Tensor& dense);

struct DenseInverse {
  Tensor inverse;  ///< [batch..., n, n]
  Tensor logdet;   ///< Of the determinant's magnitude: [batch...]
};
/// By Gauss-Jordan elimination, in complex128 on the CPU.
DenseInverse invert(const Tensor& dense);

/// ‖b − A x‖ / ‖b‖ for one matrix and vectors, in extended precision.
double relative_residual(const CooTensor& a, const Tensor& x, const Tensor& b);

struct Solved {
  Tensor x;
  Tensor values_gradient;
  Tensor b_gradient;
};
/// The solution for the matrix `dense`, and the gradients given `upstream`, that of the solution.
/// The matrix's gradient is dense too.
Solved solve_densely(const Tensor& dense, const Tensor& b, const Tensor& upstream);

/// The shapes are equal, and no element is off by more than `relative` times the largest expected.
void expect_near(const Tensor& actual, const Tensor& expected, double relative,
                 Where where = Where());
/// What the call throws. If it throws none, the test fails.
ConvergenceError convergence_error(Call call);
/// The error to allow `method` on a well-conditioned matrix.
double accuracy(DType dtype, Method method = Method::lu);

/// `solve` and both its gradients agree with a dense inverse, as COO and as CSR.
void expect_solves(const CooTensor& a, const Tensor& b, const SolveOptions& options,
                   Where where = Where());

}  // namespace spgrad::test
