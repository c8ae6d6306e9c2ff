// When our communicators and PETSc start and end. MPI itself is the host's to start and end.
#pragma once

#include <mpi.h>

#include <memory>

#include "distributed/communicator.hpp"

namespace spgrad::mpi::detail {

// An Error that names `op` unless MPI is running and this is a communicator that we can use. No
// other rank learns of it.
void check_usable(const char* op, MPI_Comm users);

// The first call for a communicator is collective. Ours ends with the user's. If a matrix or a
// graph still needs it then, it ends with a later one of the same ranks, or with MPI.
std::shared_ptr<Communicator> communicator_for(const char* op, MPI_Comm users);

// Starts PETSc unless it is running. That involves no other rank.
void require_petsc();

}  // namespace spgrad::mpi::detail
