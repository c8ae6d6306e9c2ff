// A copy of a matrix on a communicator of its own. PETSc 3.18 frees SuperLU_DIST's process grid
// twice if two of its factorisations are alive on one communicator.
#pragma once

#include "distributed/solve/petsc_matrix.hpp"

namespace spgrad::mpi::detail {

class IsolatedMatrix {
 public:
  IsolatedMatrix() = default;
  IsolatedMatrix(const IsolatedMatrix&) = delete;
  IsolatedMatrix& operator=(const IsolatedMatrix&) = delete;
  ~IsolatedMatrix();

  // Collective. Every call gives the same copy, so `a` must keep its pattern.
  Mat copy_of(Mat a, const Communicator& communicator);

 private:
  void make(Mat like, const Communicator& communicator);

  MPI_Comm communicator_ = MPI_COMM_NULL;
  OwnedMat copy_;
};

}  // namespace spgrad::mpi::detail
