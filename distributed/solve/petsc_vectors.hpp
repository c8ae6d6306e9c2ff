// PETSc's scalars and vectors, and their crossing to and from tensors.
#pragma once

#include <petscmat.h>

#include <array>
#include <cstdint>
#include <limits>
#include <span>
#include <spgrad/tensor.hpp>
#include <type_traits>

#include "distributed/communicator.hpp"
#include "distributed/petsc.hpp"

namespace spgrad::mpi::detail {

inline constexpr bool petsc_is_complex = !std::is_same_v<PetscScalar, PetscReal>;
// A PETSc of any other precision is refused.
inline constexpr DType petsc_dtype = petsc_is_complex ? DType::complex128 : DType::float64;

constexpr bool is_single(DType dtype) {
  return dtype == DType::float32 || dtype == DType::complex64;
}
constexpr double epsilon_of(DType dtype) {
  return is_single(dtype) ? std::numeric_limits<float>::epsilon()
                          : std::numeric_limits<double>::epsilon();
}
inline double magnitude(PetscScalar x) { return static_cast<double>(PetscAbsScalar(x)); }

// Contiguous, on the host and in PETSc's dtype. It may be `x` itself.
Tensor for_petsc(const Tensor& x);
// The way back.
Tensor from_petsc(const Tensor& host, Options options);
// Of a tensor from `for_petsc`.
std::span<PetscScalar> scalars_of(const Tensor& host);

using Vector = PetscHandle<Vec, VecDestroy>;

// This rank's elements of a vector, while it lives.
template <class Scalar>
class ElementsOf : public std::span<Scalar> {
 public:
  explicit ElementsOf(Vec vector) : vector_(vector) {
    PetscInt count = 0;
    check_petsc(VecGetLocalSize(vector, &count));
    if constexpr (std::is_const_v<Scalar>) {
      check_petsc(VecGetArrayRead(vector, &array_));
    } else {
      check_petsc(VecGetArray(vector, &array_));
    }
    std::span<Scalar>::operator=({array_, static_cast<std::size_t>(count)});
  }
  ElementsOf(const ElementsOf&) = delete;
  ElementsOf& operator=(const ElementsOf&) = delete;
  ~ElementsOf() {
    if constexpr (std::is_const_v<Scalar>) {
      VecRestoreArrayRead(vector_, &array_);
    } else {
      VecRestoreArray(vector_, &array_);
    }
  }

 private:
  Vec vector_;
  Scalar* array_ = nullptr;
};
using Elements = ElementsOf<PetscScalar>;
using ConstElements = ElementsOf<const PetscScalar>;

// One column of one matrix of a tensor [batch..., rows, k] from `for_petsc`.
struct ColumnOf {
  const Tensor& host;
  std::int64_t item, column;

  void copy_to(Vec vector) const;
  void copy_from(Vec vector) const;
};

// Of either sign and of size 0.5 to 1. They are the same on every call, however the rows are split.
void fill_randomly(Vec vector);

// The rest is collective.

void make_vector(Vector& vector, Mat like);
double norm_of(Vec vector, NormType type = NORM_2);

template <std::size_t count>
std::array<double, count> over_ranks(MPI_Op op, Vec on_ranks_of, std::array<double, count> mine) {
  MPI_Comm communicator = PetscObjectComm(reinterpret_cast<PetscObject>(on_ranks_of));
  check_mpi(MPI_Allreduce(MPI_IN_PLACE, mine.data(), count, MPI_DOUBLE, op, communicator));
  return mine;
}

}  // namespace spgrad::mpi::detail
