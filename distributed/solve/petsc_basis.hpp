// A null space, or multigrid's near one, as orthonormal vectors. All of it is collective.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "distributed/solve/petsc_matrix.hpp"

namespace spgrad::mpi::detail {

class Basis {
 public:
  // From [rows, k], which had `dtype` before `for_petsc`. It leaves out the columns that depend on
  // those before them, and returns the first of those.
  std::optional<std::int64_t> load(const Tensor& columns, DType dtype, Mat like);

  bool empty() const { return vectors_.empty(); }
  // Null if it is empty.
  operator MatNullSpace() const { return space_; }

  void remove_from(Vec x) const;
  // A SolveError unless A, or Aᴴ, annuls each vector.
  void check_annulled_by(PetscMatrix& a, bool adjoint, DType dtype) const;
  // Holds one unknown for each vector by a spring, in a copy of the matrix that annuls them. That
  // makes it regular, and it still solves the equations for any b that has no part in this space.
  void add_springs(Mat copy, const RowSizes& sizes) const;

 private:
  std::deque<Vector> owned_;
  std::vector<Vec> vectors_;
  PetscHandle<MatNullSpace, MatNullSpaceDestroy> space_;
};

}  // namespace spgrad::mpi::detail
