// The rows of a dense operand that ranks need of each other, and their movement over a PetscSF.
// A rank's ghosts are the rows that it reads and doesn't own. Its exports are its own rows, once
// for each rank that has them as ghosts. Rows move as bytes, between one export and one ghost, so
// PETSc adds nothing up and its scalar type doesn't matter.
#pragma once

#include <petscsf.h>

#include <cstdint>
#include <set>
#include <span>
#include <spgrad/mpi.hpp>
#include <vector>

#include "distributed/petsc.hpp"

namespace spgrad::mpi::detail {

class Halo {
 public:
  // Collective. `ghosts` are ascending global row numbers. Returns the local number of each export,
  // in the order of the rows and then of the ranks that read them.
  std::vector<std::int64_t> connect(MPI_Comm communicator, Range mine,
                                    std::span<const std::int64_t> ghosts);

 private:
  friend class Exchange;

  void make_star_forest();
  // Collective.
  PetscSF star_forest_for(int row_bytes);

  MPI_Comm communicator_ = MPI_COMM_NULL;
  std::vector<PetscInt> ghosts_;
  PetscHandle<PetscLayout, PetscLayoutDestroy> owners_;
  PetscHandle<PetscSF, PetscSFDestroy> star_forest_;
  std::set<int> widths_;  // in bytes; PETSc keeps buffers for each
};

// One movement of rows, which is under way from `start` until `finish`.
class Exchange {
 public:
  enum class Direction { to_ghosts, to_owners };

  // Involves no other rank. `rows` is [batch..., rows sent, k], on any device.
  Exchange(Direction direction, const Tensor& rows, std::int64_t rows_received);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  // Finishes if an error cut the op short, so that the other ranks get their rows.
  ~Exchange();

  // Collective: call it straight after an agreement on the dtype, the batch and k.
  void start(Halo& halo);
  // [batch..., rows received, k], on the device of the rows that were sent.
  Tensor finish();

 private:
  PetscErrorCode wait() noexcept;

  Direction direction_;
  Device device_;
  Tensor sent_, received_;  // on the host, as [rows, batch..., k]
  int row_bytes_ = 0;
  PetscSF under_way_ = nullptr;
  MPI_Datatype row_type_ = MPI_DATATYPE_NULL;
};

}  // namespace spgrad::mpi::detail
