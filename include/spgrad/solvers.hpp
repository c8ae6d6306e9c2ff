// Linear systems with a square sparse matrix, in float32, float64, complex64 or complex128.
// A right-hand side is [n] or [batch..., n, k], and batches broadcast as in `matmul`. Gradients
// take one solve with Aᴴ. A solve that can't vouch for its answer throws a SolveError.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <spgrad/error.hpp>
#include <spgrad/indices.hpp>
#include <spgrad/layout.hpp>
#include <spgrad/sparse.hpp>
#include <spgrad/tensor.hpp>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace spgrad {

/// How to solve. `cholesky`, `ldl` and `lu` are direct, and run on the host whatever the device.
enum class Method {
  automatic,  ///< The fastest direct method that suits. For any non-singular matrix.
  cholesky,   ///< For Hermitian positive definite matrices.
  lu,         ///< With scaling and pivoting.
  cg,         ///< Conjugate gradients, for Hermitian positive definite matrices.
  bicgstab,   ///< Two products an iteration, and constant memory.
  gmres,      ///< One product an iteration, and `restart` vectors of memory.
  ldl,        ///< For Hermitian matrices, definite or not.
  minres      ///< Like `cg`, for Hermitian matrices, definite or not.
};

/// The built-in preconditioners of the iterative methods.
enum class Preconditioner {
  jacobi,      ///< Divides by the diagonal, where that isn't zero.
  incomplete,  ///< Incomplete Cholesky for `cg` and `minres`, else incomplete LU. On the host.
  none,        ///< Iterates on the system as it is.
  amg          ///< Algebraic multigrid, for large problems of diffusion and elasticity.
};

/// Your own preconditioner. Each function maps a vector [n] to one of the same shape, dtype and
/// device, linearly and unrecorded. They are kept for backward, so capture by value.
struct CustomPreconditioner {
  std::function<Tensor(const Tensor&)> apply;            ///< Approximates A⁻¹ r.
  std::function<Tensor(const Tensor&)> apply_adjoint{};  ///< Approximates A⁻ᴴ r; `apply` if empty.
};

/// How a solve went. Each figure is the largest among its right-hand sides.
struct SolveStats {
  std::int64_t iterations = 0;  ///< For a direct method, the steps of iterative refinement.
  double residual = 0;          ///< The true ‖b − A x‖ / ‖b‖, or 0 where b is 0.
};

/// An iterative solve that ended without meeting its tolerance, and how far it got.
struct SPGRAD_API ConvergenceError : SolveError {
  /// From the message, and the two members.
  ConvergenceError(const std::string& message, SolveStats figures, const Tensor& iterate)
      : SolveError(message), stats(figures), best_iterate(iterate) {}

  SolveStats stats;     ///< The iterations that ran, and the true residual of `best_iterate`.
  Tensor best_iterate;  ///< Shaped like the solution, and outside the graph. It can be a `guess`.
};

/// Written by each solve that succeeds. Solves on several threads may share one, and the last wins;
/// read it once they have ended.
struct SolveReport {
  SolveStats forward;                 ///< Of the solve itself.
  std::optional<SolveStats> adjoint;  ///< Of the last backward pass since; empty until then.
};

/// How `solve` works, forward and backward.
struct SolveOptions {
  Method method = Method::automatic;  ///< Direct unless it names an iterative one.
  /// The largest true relative residual to accept, forward and backward. An answer that meets it is
  /// returned, even if the matrix seems singular. Without one, a direct answer is right to 1e-6 of
  /// its norm, and iterations aim at a residual of 1e-10 (1e-5 in single precision).
  std::optional<double> tolerance = {};

  // Direct methods ignore the next four.

  /// For each right-hand side. The default is 10 n, and at least 1000.
  std::optional<std::int64_t> max_iterations = {};
  /// Where the forward solve starts; it broadcasts to the solution, and gets no gradient.
  std::optional<Tensor> guess = {};
  /// A built-in one, or your own.
  std::variant<Preconditioner, CustomPreconditioner> preconditioner = Preconditioner::jacobi;
  /// The iterations of `gmres` between restarts.
  std::int64_t restart = 50;

  /// Filled in if not null.
  std::shared_ptr<SolveReport> report = {};

  /// Where an iterative method starts the adjoint solve, whose answer is the gradient of `b`.
  std::optional<Tensor> adjoint_guess = {};
  /// [n, k]: a basis of a Hermitian matrix's null space. The solve then applies the pseudo-inverse,
  /// by any method, forward and backward.
  std::optional<Tensor> null_space = {};
  /// [n, k], for `amg`: vectors that the matrix nearly annuls, such as the rigid motions of an
  /// elastic body. The default is `null_space`, or else constants.
  std::optional<Tensor> near_null_space = {};
  /// Called after each iteration, forward and backward, with the recurrence's own residual.
  /// Returning false ends the solve with a ConvergenceError. It is kept for backward.
  std::function<bool(const SolveStats&)> monitor = {};
};

/// A square matrix that is known only by its action.
struct LinearOperator {
  std::int64_t size;               ///< n, the number of rows and of columns.
  std::vector<Tensor> parameters;  ///< They get the gradients.
  /// A x, for an x of shape [n, k] with any k. Write it with differentiable ops, from which
  /// autograd derives Aᴴ. It is kept for backward, so capture by value.
  std::function<Tensor(const Tensor& x, const std::vector<Tensor>& parameters)> apply;
};

/// Which system `solve_triangular` solves.
struct TriangularOptions {
  bool upper = false;          ///< Which triangle of the matrix, as stored, is read.
  bool transpose = false;      ///< Solve with that triangle's transpose, without conjugating.
  bool unit_diagonal = false;  ///< Take the diagonal as ones, whatever is stored.
};

class Factorization;

namespace detail {
struct FactorizationImpl;
SPGRAD_API Tensor solve(const SparseParts& a, const Tensor& b, const SolveOptions& options);
SPGRAD_API Tensor solve_constrained(const SparseParts& a, const Tensor& b, const Indices& fixed,
                                    const Tensor& values, const SolveOptions& options);
SPGRAD_API Tensor solve_triangular(const SparseParts& a, const Tensor& b,
                                   TriangularOptions options);
SPGRAD_API Tensor logdet(const SparseParts& a);
SPGRAD_API Factorization factorize(const SparseParts& a, const SolveOptions& options);
}  // namespace detail

/// The factors of a matrix, or its preconditioner for an iterative method, kept for many solves.
/// It is a shared handle, which any thread may use.
/// Once an in-place op has written to the matrix's values, using it is an AutogradError, in every
/// mode. Of borrowed values it keeps a snapshot, so their owner may go on to change them.
class SPGRAD_API Factorization {
 public:
  /// Another handle to the same factors. Moving copies too, so a handle is never empty.
  Factorization(const Factorization&) = default;
  Factorization& operator=(const Factorization&) & = default;
  ~Factorization() = default;

  /// A⁻¹ b, differentiable in the matrix and in `b`.
  Tensor solve(const Tensor& b) const;
  /// The same, with this call's figures in `report` rather than in the one given to `factorize`.
  Tensor solve(const Tensor& b, const std::shared_ptr<SolveReport>& report) const;
  /// `logdet` of the matrix, from these factors. They must be Cholesky's.
  Tensor logdet() const;
  /// The diagonal of A⁻¹, [batch..., n], for about the cost of two factorisations. The factors must
  /// be Cholesky's.
  Tensor inverse_diagonal() const;
  /// M z, for an M with M Mᴴ = A⁻¹, so standard normal noise gives a sample with covariance A⁻¹.
  /// `z` is shaped like a right-hand side, and it alone gets a gradient. The factors must be
  /// Cholesky's.
  Tensor sample(const Tensor& z) const;
  /// The method that was asked for. In place of `automatic` it is `cholesky`, or `lu` if any matrix
  /// of the batch needed pivoting.
  Method method() const;

  /// The factors of new values at the same positions, by the same method and options. The ordering
  /// and the analysis, or multigrid's aggregates, are reused, even if `a` was assembled afresh.
  /// These factors don't change.
  template <Sparse S>
  Factorization refactorize(const S& a) const {
    return refactorize_parts(parts_of(a));
  }

 private:
  friend Factorization detail::factorize(const detail::SparseParts& a, const SolveOptions& options);
  explicit Factorization(std::shared_ptr<const detail::FactorizationImpl> impl)
      : impl_(std::move(impl)) {}
  Factorization refactorize_parts(const detail::SparseParts& a) const;

  std::shared_ptr<const detail::FactorizationImpl> impl_;
};

/// The x with `a @ x = b`. A direct method's ordering and symbolic analysis are cached on the
/// pattern. Backward reuses its factors, and so do solves with the same values while a graph holds
/// them.
template <Sparse S>
Tensor solve(const S& a, const Tensor& b, SolveOptions options = {}) {
  return detail::solve(parts_of(a), b, options);
}

/// The same for a matrix that is known only by its action, by an iterative method. `automatic`
/// means `gmres`, and `jacobi` means no preconditioner, as there is no diagonal to read.
SPGRAD_API Tensor solve(const LinearOperator& a, const Tensor& b, SolveOptions options = {});

/// Solves with Dirichlet conditions: `x[fixed] = values`, and the other rows of `a @ x = b` hold.
/// `fixed` lists m different unknowns. `values` is [m], or broadcasts to [batch..., m, k]. The
/// vectors in `options` have all n rows. The partition is cached on the pattern.
template <Sparse S>
Tensor solve_constrained(const S& a, const Tensor& b, Indices fixed, const Tensor& values,
                         SolveOptions options = {}) {
  return detail::solve_constrained(parts_of(a), b, fixed, values, options);
}

/// Factorises `a` by a direct method, or sets up the preconditioner of an iterative one.
template <Sparse S>
Factorization factorize(const S& a, Method method = Method::automatic) {
  return detail::factorize(parts_of(a), {.method = method});
}

/// The same, with options for its solves.
template <Sparse S>
Factorization factorize(const S& a, const SolveOptions& options) {
  return detail::factorize(parts_of(a), options);
}

/// Solves with one triangle of `a` by substitution, on the host, in O(nnz) a right-hand side.
/// Entries that aren't read have a gradient of 0.
template <Sparse S>
Tensor solve_triangular(const S& a, const Tensor& b, TriangularOptions options = {}) {
  return detail::solve_triangular(parts_of(a), b, options);
}

/// The logarithm of the determinant of each Hermitian positive definite matrix: real, [batch...].
/// The gradient, A⁻¹ on the pattern, and a Hessian-vector product come from selected inversion.
template <Sparse S>
Tensor logdet(const S& spd) {
  return detail::logdet(parts_of(spd));
}

}  // namespace spgrad
