// A rank's rows as part of a PETSc matrix. All of it is collective.
#pragma once

#include <optional>

#include "distributed/partition.hpp"
#include "distributed/solve/petsc_vectors.hpp"

namespace spgrad::mpi::detail {

using OwnedMat = PetscHandle<Mat, MatDestroy>;

// With this rank's rows of a CSR pattern, and zeros for its values.
void make_square_matrix(OwnedMat& matrix, MPI_Comm communicator, std::span<const PetscInt> offsets,
                        std::span<const PetscInt> columns, PetscInt block_size);

// The sums of the magnitudes in each row.
struct RowSizes {
  Vector each;
  double least = 0, most = 0;
};

class PetscMatrix {
 public:
  // The pattern, with the whole diagonal, which PETSc's factorisations need. `a` outlives every
  // later call. With `finds_nodes`, PETSc is told how many unknowns each node of a mesh has.
  void make(const Partition& a, bool finds_nodes);
  // `values` is [nnz], from `for_petsc`, and nothing writes to it from now on.
  void load(const Tensor& values);

  operator Mat() const { return matrix_; }

  // An estimate of the longest path that its graph needs between two unknowns.
  double diameter() const { return diameter_; }

  // out = A x or Aᴴ x.
  void apply(Vec out, Vec x, bool adjoint) const;
  const RowSizes& row_sizes(bool adjoint);
  // The largest difference between a row of A and one of Aᴴ, relative to its size, as far as a
  // product with a random vector shows it. The vectors are for its work.
  double asymmetry(Vec x, Vec y, Vec z) const;

 private:
  void add_up_columns();

  const Partition* a_ = nullptr;
  std::optional<Tensor> values_;
  OwnedMat matrix_;
  double diameter_ = 0;
  RowSizes rows_, columns_;
  bool has_column_sizes_ = false;
};

}  // namespace spgrad::mpi::detail
