#include "solvers/iterative/iterative_solver.hpp"

#include <spgrad/factories.hpp>

#include "solvers/direct/pinned_factors.hpp"
#include "solvers/iterative/iteration.hpp"
#include "solvers/solve_options.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail {
namespace {

class IterativeSolver final : public Solver {
 public:
  IterativeSolver(const SquareMatrix& a, Iteration::Parts parts, const SolveOptions& options,
                  bool is_cholesky)
      : Solver(a), iteration_(std::move(parts), options), is_cholesky_(is_cholesky) {}

  SolveStats solve(const RightHandSides& sides, Task task) const override {
    return iteration_.solve(sides, task);
  }
  bool is_cholesky() const override { return is_cholesky_; }
  const Iteration& iteration() const { return iteration_; }

 private:
  Iteration iteration_;
  bool is_cholesky_;
};

std::unique_ptr<const SystemOperator> checked_operator(const SquareMatrix& matrix,
                                                       const NullSpace* null_space) {
  auto a = stored_operator(matrix);
  if (null_space == nullptr) return a;
  for (const bool adjoint : {false, true}) null_space->check_annulled_by(*a, adjoint);
  return a;
}

// The factors have been judged as if the entries were exact to double precision. A null vector that
// the caller has left out shows in the solution for a random right-hand side.
void check_whole(const NullSpace& null_space, const SystemOperator& a,
                 const PinnedFactors& factors) {
  if (null_space.rows().shape()[0] == a.size) return;
  const Tensor b = randn({a.size, 1}, 1, {wide_dtype(a.options.dtype), Device::cpu()});
  const Tensor x = raw::allocate(b.shape(), options_of(b));
  null_space.project(factors.inverse(false, b.dtype()), options_of(b)).apply(x, b);
  check_not_run_away(a, &null_space, column_of(x), column_of(b),
                     a.residual(column_of(x), column_of(b), false).cancellation);
}

// The factors are exact if the matrix annuls its null space exactly. Otherwise they are off by a
// matrix of low rank, which BiCGSTAB corrects in a step or two.
std::unique_ptr<const Solver> refining_solver(const SquareMatrix& matrix,
                                              const SolveOptions& options,
                                              std::shared_ptr<const NullSpace> null_space) {
  constexpr std::int64_t max_refinements = 50;
  const SquareMatrix host{matrix.pattern, raw::on_device(matrix.values, Device::cpu()),
                          matrix.wide_values, matrix.name};
  auto a = checked_operator(host, null_space.get());
  auto factors = std::make_unique<PinnedFactors>(host, *null_space, options.method);
  if (!options.tolerance && host.dtype() != wide_dtype(host.dtype()))
    check_whole(*null_space, *a, *factors);
  const bool is_cholesky = factors->is_cholesky();
  return std::make_unique<IterativeSolver>(
      matrix, Iteration::Parts{std::move(a), std::move(factors), std::move(null_space), true},
      SolveOptions{.method = Method::bicgstab,
                   .tolerance = options.tolerance,
                   .max_iterations = max_refinements},
      is_cholesky);
}

}  // namespace

std::unique_ptr<const Solver> iterative_solver(const SquareMatrix& matrix,
                                               const SolveOptions& options,
                                               std::shared_ptr<const NullSpace> null_space,
                                               const Solver* earlier) {
  matrix.check_finite();
  if (is_direct(options.method)) return refining_solver(matrix, options, std::move(null_space));

  PreconditionerSetup setup{.is_hermitian = is_for_hermitian(options.method),
                            .is_singular = null_space != nullptr};
  if (setup.is_hermitian) {
    // An unknown that nothing touches has a zero on the diagonal of a semidefinite matrix.
    const auto obstacle = options.method == Method::cg && !null_space
                              ? matrix.why_not_positive_definite(matrix.dtype())
                              : matrix.why_not_hermitian();
    if (obstacle) refuse_method(options.method, *obstacle);
  }
  auto a = checked_operator(matrix, null_space.get());
  const auto& modes = options.near_null_space ? options.near_null_space : options.null_space;
  if (modes && modes->numel() > 0) setup.near_null_space = host_basis(*modes, "near_null_space");
  if (earlier != nullptr) {
    setup.earlier = &static_cast<const IterativeSolver*>(earlier)->iteration().preconditioner();
  }
  auto preconditioner = prepare_preconditioner(matrix, options.preconditioner, setup);
  return std::make_unique<IterativeSolver>(
      matrix, Iteration::Parts{std::move(a), std::move(preconditioner), std::move(null_space)},
      options, false);
}

}  // namespace spgrad::detail
