#pragma once

#include <mpi.h>

#include <cstdlib>

namespace spgrad::bench::peers {

// Starts MPI for this process alone, so that Open MPI needs no daemon and no network.
inline void start_lone_mpi() {
  int has_started = 0;
  MPI_Initialized(&has_started);
  if (has_started != 0) return;
  setenv("OMPI_MCA_ess_singleton_isolated", "1", 0);
  setenv("OMPI_MCA_pml", "ob1", 0);
  setenv("OMPI_MCA_btl", "self", 0);
  MPI_Init(nullptr, nullptr);
  std::atexit([] { MPI_Finalize(); });
}

}  // namespace spgrad::bench::peers
