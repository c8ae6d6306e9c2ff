#include "distributed/solve/solve_checks.hpp"

#include <algorithm>
#include <cmath>

#include "distributed/distributed_products.hpp"
#include "distributed/solve/petsc_vectors.hpp"

namespace spgrad::mpi::detail {
namespace {

void check_solver_dtype(DType dtype) {
  if (is_integer(dtype) || dtype == DType::float16 || dtype == DType::bfloat16) {
    refuse<DTypeError>("{} is too coarse for a solver; convert to float32 or float64", text(dtype));
  }
  if (!std::is_same_v<PetscReal, double>) {
    refuse<DTypeError>("this PETSc isn't in double precision; use one built in that");
  }
  if (is_complex(dtype) && !petsc_is_complex) {
    refuse<DTypeError>(
        "this PETSc is real, so it can't solve in {}; build spgrad with a complex one, such as "
        "Debian's libpetsc-complex-dev, or solve for the real and imaginary parts together",
        text(dtype));
  }
}

void check_basis(const std::optional<Tensor>& basis, const char* role, std::int64_t rows,
                 Options like) {
  if (!basis) return;
  check_alike(*basis, role, like);
  const Shape& shape = basis->shape();
  if (shape.empty() || shape.size() > 2 || shape[0] != rows) {
    refuse<ShapeError>("{} has shape {}; make it [{}, k], with this rank's rows of each vector",
                       role, text(shape), rows);
  }
}

void check_guess(const std::optional<Tensor>& guess, const char* role, const Shape& solution,
                 Options like) {
  if (!guess) return;
  check_alike(*guess, role, like);
  const Shape& shape = guess->shape();
  const auto fits = [](std::int64_t given, std::int64_t all) { return given == 1 || given == all; };
  if (shape.size() > solution.size() ||
      !std::equal(shape.begin(), shape.end(), solution.end() - shape.size(), fits)) {
    refuse<ShapeError>("{} has shape {}; make it broadcast to this rank's part of the solution, {}",
                       role, text(shape), text(solution));
  }
}

}  // namespace

Shape check_system(const Partition& a, const Tensor& values, const Tensor& b) {
  if (a.size[0] != a.size[1]) {
    refuse<ShapeError>("the matrix has shape {}; give a square one", text(a.size));
  }
  if (a.rows.size() != a.columns.size()) {
    refuse<ShapeError>(
        "this rank holds {} rows of the matrix but {} of an operand; make the matrix without "
        "my_columns",
        a.rows.size(), a.columns.size());
  }
  Shape solution = check_operand(values, b, a.rows.size());
  check_solver_dtype(b.dtype());
  solution.push_back(a.rows.size());
  solution.push_back(b.shape().back());
  return solution;
}

void check_options(const SolveOptions& options, std::int64_t rows, const Tensor& b,
                   const Shape& solution) {
  if (options.method < Method::automatic || options.method > Method::minres) {
    refuse<SolveError>("there is no method {}; choose one of Method's",
                       static_cast<int>(options.method));
  }
  check_limits(options.tolerance, options.max_iterations);
  if (options.restart < 1) refuse<SolveError>("restart is {}; make it 1 or more", options.restart);
  const auto* custom = std::get_if<CustomPreconditioner>(&options.preconditioner);
  if (custom != nullptr && !custom->apply) {
    refuse<SolveError>("the custom preconditioner is empty; give it a function to apply");
  }
  const auto* kind = std::get_if<Preconditioner>(&options.preconditioner);
  if (kind != nullptr && (*kind < Preconditioner::jacobi || *kind > Preconditioner::amg)) {
    refuse<SolveError>("there is no preconditioner {}; choose one of Preconditioner's",
                       static_cast<int>(*kind));
  }
  const Options like{b.dtype(), b.device()};
  check_basis(options.null_space, "null_space", rows, like);
  if (is_direct(options.method)) return;
  check_basis(options.near_null_space, "near_null_space", rows, like);
  check_guess(options.guess, "guess", solution, like);
  check_guess(options.adjoint_guess, "adjoint_guess", solution, like);
}

void check_limits(std::optional<double> tolerance, std::optional<std::int64_t> max_iterations) {
  if (tolerance && !(*tolerance > 0)) {
    refuse<SolveError>("the tolerance is {}; make it positive", *tolerance);
  }
  if (max_iterations && *max_iterations < 0) {
    refuse<SolveError>("max_iterations is {}; make it 0 or more", *max_iterations);
  }
}

void check_alike(const Tensor& x, const char* role, Options wanted) {
  if (x.device() != wanted.device) {
    refuse<DeviceError>("the matrix is on {} and {} on {}; move one with to(device)",
                        text(wanted.device), role, text(x.device()));
  }
  if (x.dtype() != wanted.dtype) {
    refuse<DTypeError>("the matrix is {} and {} is {}; convert one with to(dtype)",
                       text(wanted.dtype), role, text(x.dtype()));
  }
}

bool is_finite(const Tensor& host) {
  return std::ranges::all_of(scalars_of(host), [](PetscScalar x) {
    return std::isfinite(static_cast<double>(PetscRealPart(x))) &&
           std::isfinite(static_cast<double>(PetscImaginaryPart(x)));
  });
}

Tensor finite_for_petsc(const Tensor& x, const char* role) {
  const Tensor host = for_petsc(x);
  if (!is_finite(host)) refuse<SolveError>("{} holds NaN or infinity; replace them all", role);
  return host;
}

}  // namespace spgrad::mpi::detail
