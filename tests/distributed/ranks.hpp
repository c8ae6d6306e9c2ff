// Every rank runs every test, and works out one process's answer for itself from the same seed.
#pragma once

#include <cstdint>
#include <spgrad/mpi.hpp>
#include <spgrad/spgrad.hpp>
#include <vector>

#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace spgrad::test {

int my_rank(MPI_Comm communicator = MPI_COMM_WORLD);
int rank_count(MPI_Comm communicator = MPI_COMM_WORLD);
inline bool is_last_rank() { return my_rank() == rank_count() - 1; }

/// This rank's part of a random split, in which a rank often has nothing.
mpi::Range random_share(Random& random, std::int64_t count, MPI_Comm communicator = MPI_COMM_WORLD);

/// A pattern with about one position in `one_in`, none more than `band` from the diagonal.
CsrTensor random_csr(Random& random, const Shape& size, const Shape& batch, DType dtype,
                     std::int64_t one_in = 3, std::int64_t band = INT32_MAX);

/// Copies of some rows of a whole operand or matrix, outside the graph.
Tensor rows_of(const Tensor& whole, mpi::Range rows);
CsrTensor rows_of(const CsrTensor& whole, mpi::Range rows);
/// Of something shaped like the whole matrix's values, the part that belongs to those rows.
Tensor entries_of(const Tensor& all, const CsrTensor& whole, mpi::Range rows);

/// The real part of the sum of conj(weights) y, whose gradient is `weights`.
Tensor weighted_sum(const Tensor& y, const Tensor& weights);

/// A small float64 system, whole and as this rank's even share. Its ranks all need each other.
struct SmallSystem {
  explicit SmallSystem(MPI_Comm communicator = MPI_COMM_WORLD);

  Random random{7};
  CsrTensor whole;
  Tensor whole_x;
  mpi::Range mine;
  mpi::Matrix a;
  Tensor x;
};

}  // namespace spgrad::test
