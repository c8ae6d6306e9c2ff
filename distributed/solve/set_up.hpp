// All that PETSc has for one matrix and one recipe. All of it is collective.
#pragma once

#include <optional>

#include "distributed/solve/petsc_basis.hpp"
#include "distributed/solve/petsc_matrix.hpp"
#include "distributed/solve/petsc_solver.hpp"

namespace spgrad::mpi::detail {

// This rank's part of the numbers that a set-up depends on, from `for_petsc`.
struct Numbers {
  Tensor values;             // [nnz]
  Tensor null_space, modes;  // [rows, k], where k may be 0
};

class SetUp {
 public:
  // Later calls have the same matrix's pattern and the same key, and nothing writes to `numbers`.
  // A matrix that doesn't suit the method is a SolveError, after which this is only fit to destroy.
  void load(const Partition& a, const Recipe& recipe, const Numbers& numbers);

  PetscMatrix& matrix() { return matrix_; }
  const Basis& null_space() const { return null_space_; }
  bool is_hermitian() const { return traits_.is_hermitian; }
  const char* remedy_for_singularity() const;
  const RowSizes& row_sizes(bool adjoint) {
    return matrix_.row_sizes(adjoint && !traits_.is_hermitian);
  }

  // Sets `step` to about A⁻¹ or A⁻ᴴ times `residual`, without any part in the null space.
  void run(const Recipe& recipe, bool adjoint, Cycle& cycle);

  Vector b, x, residual, step;
  // The norm of A⁻¹ with A's rows scaled to a size of 1, once it has been estimated.
  std::optional<double> inverse_norm;

 private:
  // For the methods that KSPSolveTranspose doesn't serve.
  struct Adjoint {
    OwnedMat matrix, pinned;
    PetscSolver solver;
    bool is_current = false;
  };

  Mat regular() const { return null_space_.empty() ? Mat(matrix_) : Mat(pinned_); }
  void check_symmetry(const Recipe& recipe);
  void load_null_space(const Recipe& recipe, const Tensor& columns);
  void check_diagonal(const Recipe& recipe);
  void set_up(PetscSolver& solver, const Recipe& recipe, Mat a, Mat p);
  void set_up_adjoint(const Recipe& recipe);

  Communicator* communicator_ = nullptr;
  PetscMatrix matrix_;
  OwnedMat pinned_;  // with the null space's springs
  Basis null_space_, modes_;
  Traits traits_;
  PetscSolver solver_;
  Adjoint adjoint_;
};

}  // namespace spgrad::mpi::detail
