#include "solvers/solve_options.hpp"

#include "solvers/null_space.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/thread_mode.hpp"

namespace spgrad::detail {
namespace {

void check_basis(const std::optional<Tensor>& basis, const char* role, std::int64_t n,
                 const Tensor& like) {
  if (!basis) return;
  check_alike(*basis, like);
  const Shape& shape = basis->shape();
  if (shape.empty() || shape.size() > 2 || shape[0] != n) {
    fail<ShapeError>("{} has shape {}; make it [{}, k], with one vector in each column", role,
                     shape, n);
  }
}

}  // namespace

void check_options(const SolveOptions& options, std::int64_t n, const Tensor& like) {
  const Method m = options.method;
  if (!is_direct(m) && !is_for_hermitian(m) && m != Method::bicgstab && m != Method::gmres) {
    fail<SolveError>("there is no method {}; choose one of Method's", static_cast<int>(m));
  }
  if (options.tolerance && !(*options.tolerance > 0)) {
    fail<SolveError>("the tolerance is {}; make it positive", *options.tolerance);
  }
  if (options.max_iterations.value_or(0) < 0) {
    fail<SolveError>("max_iterations is {}; make it 0 or more", *options.max_iterations);
  }
  if (options.restart < 1) fail<SolveError>("restart is {}; make it 1 or more", options.restart);
  const auto* custom = std::get_if<CustomPreconditioner>(&options.preconditioner);
  if (custom != nullptr && !custom->apply) {
    fail<SolveError>("the custom preconditioner is empty; give it a function to apply");
  }
  check_basis(options.null_space, "null_space", n, like);
  if (!is_direct(m)) check_basis(options.near_null_space, "near_null_space", n, like);
}

Steering check_steering(const SolveOptions& options, const Tensor& b, const Shape& solution) {
  if (is_direct(options.method)) return {options.report};
  const auto checked = [&](const std::optional<Tensor>& guess,
                           const char* role) -> std::optional<Tensor> {
    if (!guess) return std::nullopt;
    check_alike(*guess, b);
    if (!broadcasts_to(guess->shape(), solution)) {
      fail<ShapeError>("{} has shape {}; make it broadcast to the solution's, {}", role,
                       guess->shape(), solution);
    }
    return guess->detach();
  };
  return {options.report, checked(options.guess, "guess"),
          checked(options.adjoint_guess, "adjoint_guess")};
}

Tensor with_null_space_gradient(const SolveOptions& options, const Tensor& b,
                                FunctionRef<Tensor(const Tensor&)> solve) {
  const std::optional<Tensor>& basis = options.null_space;
  if (!basis || !basis->requires_grad() || thread_mode != Mode::grad) return solve(b);
  const bool is_vector = b.shape().size() == 1;
  return remove_recorded(*basis, solve(remove_recorded(*basis, b, is_vector)), is_vector);
}

}  // namespace spgrad::detail
