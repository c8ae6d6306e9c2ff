#include "distributed/solve/set_up.hpp"

#include <algorithm>

namespace spgrad::mpi::detail {
namespace {

// By which mirror images may differ, which allows for sums taken in different orders.
constexpr double symmetry_roundings = 64;

void take_adjoint(OwnedMat& adjoint, Mat a) {
  Mat kept = adjoint;
  check_petsc(kept != nullptr ? MatHermitianTranspose(a, MAT_REUSE_MATRIX, &kept)
                              : MatHermitianTranspose(a, MAT_INITIAL_MATRIX, adjoint.out()));
}

}  // namespace

void SetUp::load(const Partition& a, const Recipe& recipe, const Numbers& numbers) {
  if (std::exchange(communicator_, a.communicator.get()) == nullptr) {
    matrix_.make(a, recipe.takes_near_null_space() && numbers.modes.shape()[1] > 1);
    for (Vector* vector : {&b, &x, &residual, &step}) make_vector(*vector, matrix_);
  } else {
    communicator_->agree("loading new values", 0);
  }
  inverse_norm.reset();
  adjoint_.is_current = false;
  matrix_.load(numbers.values);
  check_symmetry(recipe);
  load_null_space(recipe, numbers.null_space);
  check_diagonal(recipe);
  if (recipe.takes_near_null_space()) modes_.load(numbers.modes, recipe.dtype, matrix_);
  set_up(solver_, recipe, matrix_, regular());
}

const char* SetUp::remedy_for_singularity() const {
  return null_space_.empty() ? "remove its null space, as a boundary condition would, or give it"
                             : "check that null_space is whole";
}

void SetUp::check_symmetry(const Recipe& recipe) {
  const double asymmetry = matrix_.asymmetry(x, residual, step);
  const DType precision = recipe.needs_hermitian() ? recipe.dtype : DType::float64;
  traits_.is_hermitian = asymmetry <= symmetry_roundings * epsilon_of(precision);
  if (traits_.is_hermitian || !recipe.needs_hermitian()) return;
  refuse<SolveError>(
      "the matrix isn't Hermitian, as a row differs from its mirror image by {:.1e} of its size; "
      "{} needs both triangles of a Hermitian matrix, and lu and gmres don't",
      asymmetry, recipe.method_name());
}

void SetUp::load_null_space(const Recipe& recipe, const Tensor& columns) {
  if (const auto dependent = null_space_.load(columns, recipe.dtype, matrix_)) {
    refuse<SolveError>("column {} of null_space is zero, or depends on those before it; remove it",
                       *dependent);
  }
  if (null_space_.empty()) return;
  null_space_.check_annulled_by(matrix_, false, recipe.dtype);
  if (!traits_.is_hermitian) null_space_.check_annulled_by(matrix_, true, recipe.dtype);
  check_petsc(pinned_ != nullptr ? MatCopy(matrix_, pinned_, SAME_NONZERO_PATTERN)
                                 : MatDuplicate(matrix_, MAT_COPY_VALUES, pinned_.out()));
  null_space_.add_springs(pinned_, matrix_.row_sizes(false));
  check_petsc(MatSetNullSpace(matrix_, traits_.is_hermitian ? MatNullSpace(null_space_) : nullptr));
  check_petsc(MatSetTransposeNullSpace(matrix_, nullptr));  // we project b ourselves
}

void SetUp::check_diagonal(const Recipe& recipe) {
  check_petsc(MatGetDiagonal(regular(), step));
  PetscInt first_row = 0;
  check_petsc(VecGetOwnershipRange(step, &first_row, nullptr));
  const ConstElements diagonal(step);
  const auto first_where = [&](const auto& holds) {
    const auto found = std::ranges::find_if(diagonal, holds);
    return found != diagonal.end() ? static_cast<double>(first_row + (found - diagonal.begin()))
                                   : HUGE_VAL;
  };
  const auto [zero, negative] =
      over_ranks<2>(MPI_MIN, step,
                    {first_where([](PetscScalar entry) { return magnitude(entry) == 0; }),
                     first_where([](PetscScalar entry) {
                       return magnitude(entry) > 0 && PetscRealPart(entry) <= 0;
                     })});
  traits_.has_zero_diagonal = zero < HUGE_VAL;
  traits_.has_negative_diagonal = negative < HUGE_VAL;

  if (recipe.needs_definite() && std::min(zero, negative) < HUGE_VAL) {
    refuse<SolveError>(
        "the matrix isn't positive definite, as its diagonal isn't positive in row {:.0f}; {} "
        "needs "
        "that, and ldl and minres don't",
        std::min(zero, negative), recipe.method_name());
  }
  // PETSc would fail on that row's rank alone, in mid-iteration, and leave the others waiting.
  if (traits_.has_zero_diagonal && recipe.divides_by_diagonal()) {
    refuse<SolveError>(
        "the diagonal is zero in row {:.0f}, and the preconditioner divides by it; use another",
        zero);
  }
}

void SetUp::set_up(PetscSolver& solver, const Recipe& recipe, Mat a, Mat p) {
  if (!petsc_is_complex) {
    const bool is_definite = recipe.needs_definite();
    check_petsc(MatSetOption(p, MAT_SYMMETRIC, traits_.is_hermitian ? PETSC_TRUE : PETSC_FALSE));
    check_petsc(MatSetOption(p, MAT_SPD, is_definite ? PETSC_TRUE : PETSC_FALSE));
  }
  check_petsc(MatSetNearNullSpace(p, modes_));
  if (solver.set_up(*communicator_, recipe, a, p, traits_)) return;
  if (!recipe.is_factorising()) {
    refuse<SolveError>(
        "the preconditioner broke down; use another, or give null_space if the matrix is singular");
  }
  const char* remedy = remedy_for_singularity();
  if (!recipe.needs_definite()) refuse<SolveError>("the matrix is singular; {}", remedy);
  refuse<SolveError>("the matrix is singular or not positive definite; use ldl, or {}", remedy);
}

void SetUp::set_up_adjoint(const Recipe& recipe) {
  take_adjoint(adjoint_.matrix, matrix_);
  if (!null_space_.empty()) take_adjoint(adjoint_.pinned, pinned_);
  set_up(adjoint_.solver, recipe, adjoint_.matrix,
         null_space_.empty() ? adjoint_.matrix : adjoint_.pinned);
  adjoint_.is_current = true;
}

void SetUp::run(const Recipe& recipe, bool adjoint, Cycle& cycle) {
  const bool differs = adjoint && !traits_.is_hermitian;
  if (differs && !recipe.can_transpose()) {
    if (!adjoint_.is_current) set_up_adjoint(recipe);
    adjoint_.solver.run(step, residual, false, cycle);
  } else {
    solver_.run(step, residual, differs, cycle);
  }
  null_space_.remove_from(step);
}

}  // namespace spgrad::mpi::detail
