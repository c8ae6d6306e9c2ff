#include "distributed/solve/petsc_basis.hpp"

#include <algorithm>

namespace spgrad::mpi::detail {
namespace {

// Sets `unit` to 1 where x is largest, and to 0 elsewhere.
void mark_largest(Vec unit, Vec x) {
  PetscInt place = 0;
  PetscReal size = 0;
  PetscInt row = 0;
  check_petsc(VecCopy(x, unit));
  check_petsc(VecAbs(unit));
  check_petsc(VecMax(unit, &place, &size));
  check_petsc(VecGetOwnershipRange(unit, &row, nullptr));
  for (PetscScalar& element : Elements(unit)) element = row++ == place ? 1.0 : 0.0;
}

PetscScalar element_at(Vec unit, Vec x) {
  PetscScalar element = 0;
  check_petsc(VecDot(x, unit, &element));
  return element;
}

}  // namespace

std::optional<std::int64_t> Basis::load(const Tensor& columns, DType dtype, Mat like) {
  space_.reset();
  vectors_.clear();
  owned_.clear();
  std::optional<std::int64_t> first_dependent;
  for (std::int64_t j = 0; j < columns.shape()[1]; ++j) {
    Vector& z = owned_.emplace_back();
    make_vector(z, like);
    ColumnOf{columns, 0, j}.copy_to(z);
    const double before = norm_of(z);
    for (int pass = 0; pass < 2; ++pass) remove_from(z);
    const double after = norm_of(z);
    if (after > 16 * epsilon_of(dtype) * before) {
      check_petsc(VecScale(z, 1 / after));
      vectors_.push_back(z);
    } else if (!first_dependent) {
      first_dependent = j;
    }
  }
  if (!empty()) {
    check_petsc(MatNullSpaceCreate(PetscObjectComm(reinterpret_cast<PetscObject>(like)),
                                   PETSC_FALSE, static_cast<PetscInt>(vectors_.size()),
                                   vectors_.data(), space_.out()));
  }
  return first_dependent;
}

void Basis::remove_from(Vec x) const {
  if (empty()) return;
  const auto count = static_cast<PetscInt>(vectors_.size());
  std::vector<Vec> vectors = vectors_;  // PETSc takes them as mutable
  std::vector<PetscScalar> parts(count);
  check_petsc(VecMDot(x, count, vectors.data(), parts.data()));
  for (PetscScalar& part : parts) part = -part;
  check_petsc(VecMAXPY(x, count, parts.data(), vectors.data()));
}

void Basis::check_annulled_by(PetscMatrix& a, bool adjoint, DType dtype) const {
  const double limit = is_single(dtype) ? 1e-5 : 1e-6;
  const RowSizes& rows = a.row_sizes(adjoint);
  Vector product;
  make_vector(product, a);
  for (std::size_t j = 0; j < vectors_.size(); ++j) {
    a.apply(product, vectors_[j], adjoint);
    const ConstElements response(product);
    const ConstElements sizes(rows.each);
    double worst = 0;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      if (magnitude(sizes[i]) > 0) worst = std::max(worst, magnitude(response[i] / sizes[i]));
    }
    worst = over_ranks<1>(MPI_MAX, product, {worst})[0] / norm_of(vectors_[j], NORM_INFINITY);
    if (worst <= limit) continue;
    refuse<SolveError>(
        "column {} of null_space is not a null vector of the matrix{}: a row of their product is "
        "{:.1e} of that row's size, and up to {:.0e} counts as zero; {}",
        j, adjoint ? "'s adjoint" : "", worst, limit,
        adjoint ? "null_space needs a Hermitian matrix"
                : "correct it, or leave it out if a boundary condition has removed it");
  }
}

// The unknowns are the pivots of Gaussian elimination on the vectors, so every combination of those
// stretches some spring.
void Basis::add_springs(Mat copy, const RowSizes& sizes) const {
  std::deque<Vector> reduced(vectors_.size());
  for (std::size_t j = 0; j < reduced.size(); ++j) {
    make_vector(reduced[j], copy);
    check_petsc(VecCopy(vectors_[j], reduced[j]));
  }
  Vector unit;
  Vector diagonal;
  make_vector(unit, copy);
  make_vector(diagonal, copy);
  check_petsc(MatGetDiagonal(copy, diagonal));
  for (std::size_t j = 0; j < reduced.size(); ++j) {
    mark_largest(unit, reduced[j]);
    const PetscScalar pivot = element_at(unit, reduced[j]);
    for (std::size_t later = j + 1; later < reduced.size(); ++later) {
      check_petsc(VecAXPY(reduced[later], -element_at(unit, reduced[later]) / pivot, reduced[j]));
    }
    const double size = magnitude(element_at(unit, sizes.each));
    const double sign = PetscRealPart(element_at(unit, diagonal)) < 0 ? -1 : 1;
    check_petsc(VecAXPY(diagonal, sign * (size > 0 ? size : 1), unit));
  }
  check_petsc(MatDiagonalSet(copy, diagonal, INSERT_VALUES));
}

}  // namespace spgrad::mpi::detail
