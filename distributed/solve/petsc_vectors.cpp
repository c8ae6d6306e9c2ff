#include "distributed/solve/petsc_vectors.hpp"

#include <spgrad/spgrad.hpp>

#include "src/tensor/prepared_positions.hpp"

namespace spgrad::mpi::detail {

Tensor for_petsc(const Tensor& x) {
  return x.detach().to(Device::cpu()).to(petsc_dtype).contiguous();
}

Tensor from_petsc(const Tensor& host, Options options) {
  const bool drops_zeros = petsc_is_complex && !is_complex(options.dtype);
  return (drops_zeros ? real(host).contiguous() : host).to(options.dtype).to(options.device);
}

std::span<PetscScalar> scalars_of(const Tensor& host) {
  return {reinterpret_cast<PetscScalar*>(spgrad::detail::bytes_of(host)),
          static_cast<std::size_t>(host.numel())};
}

void ColumnOf::copy_to(Vec vector) const {
  const Elements to(vector);
  const auto from = scalars_of(host);
  const std::int64_t width = host.shape().back();
  const std::int64_t first = item * std::ssize(to) * width + column;
  for (std::int64_t i = 0; i < std::ssize(to); ++i) to[i] = from[first + i * width];
}

void ColumnOf::copy_from(Vec vector) const {
  const ConstElements from(vector);
  const auto to = scalars_of(host);
  const std::int64_t width = host.shape().back();
  const std::int64_t first = item * std::ssize(from) * width + column;
  for (std::int64_t i = 0; i < std::ssize(from); ++i) to[first + i * width] = from[i];
}

void fill_randomly(Vec vector) {
  PetscInt row = 0;
  check_petsc(VecGetOwnershipRange(vector, &row, nullptr));
  for (PetscScalar& element : Elements(vector)) {
    // SplitMix64 of the row's number.
    std::uint64_t bits = (static_cast<std::uint64_t>(row++) + 1) * 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    const double half = static_cast<double>(static_cast<std::int64_t>(bits)) * 0x1p-64;
    element = half + std::copysign(0.5, half);
  }
}

void make_vector(Vector& vector, Mat like) {
  check_petsc(MatCreateVecs(like, vector.out(), nullptr));
}

double norm_of(Vec vector, NormType type) {
  PetscReal norm = 0;
  check_petsc(VecNorm(vector, type, &norm));
  return static_cast<double>(norm);
}

}  // namespace spgrad::mpi::detail
