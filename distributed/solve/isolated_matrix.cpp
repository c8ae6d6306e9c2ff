#include "distributed/solve/isolated_matrix.hpp"

#include <vector>

namespace spgrad::mpi::detail {
namespace {

// Calls visit(row, columns, values) for this rank's rows, with global numbers.
template <class Visit>
void for_each_row(Mat a, const Visit& visit) {
  PetscInt row = 0;
  PetscInt end = 0;
  check_petsc(MatGetOwnershipRange(a, &row, &end));
  for (; row < end; ++row) {
    PetscInt count = 0;
    const PetscInt* columns = nullptr;
    const PetscScalar* values = nullptr;
    check_petsc(MatGetRow(a, row, &count, &columns, &values));
    visit(row, std::span(columns, count), values);
    check_petsc(MatRestoreRow(a, row, &count, &columns, &values));
  }
}

}  // namespace

IsolatedMatrix::~IsolatedMatrix() {
  copy_.reset();
  if (communicator_ != MPI_COMM_NULL) MPI_Comm_free(&communicator_);
}

Mat IsolatedMatrix::copy_of(Mat a, const Communicator& communicator) {
  if (copy_ == nullptr) make(a, communicator);
  for_each_row(a, [&](PetscInt row, std::span<const PetscInt> columns, const PetscScalar* values) {
    check_petsc(MatSetValues(copy_, 1, &row, static_cast<PetscInt>(columns.size()), columns.data(),
                             values, INSERT_VALUES));
  });
  check_petsc(MatAssemblyBegin(copy_, MAT_FINAL_ASSEMBLY));
  check_petsc(MatAssemblyEnd(copy_, MAT_FINAL_ASSEMBLY));
  return copy_;
}

void IsolatedMatrix::make(Mat like, const Communicator& communicator) {
  std::vector<PetscInt> offsets{0};
  std::vector<PetscInt> all_columns;
  for_each_row(like, [&](PetscInt, std::span<const PetscInt> columns, const PetscScalar*) {
    all_columns.insert(all_columns.end(), columns.begin(), columns.end());
    offsets.push_back(static_cast<PetscInt>(all_columns.size()));
  });
  check_mpi(MPI_Comm_dup(communicator.handle(), &communicator_));
  make_square_matrix(copy_, communicator_, offsets, all_columns, 1);
}

}  // namespace spgrad::mpi::detail
