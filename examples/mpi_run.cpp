#include "mpi_run.hpp"

#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <exception>
#include <spgrad/runtime.hpp>
#include <stdexcept>
#include <thread>

namespace {

// By default each rank would start a thread for every core that it may run on.
void share_the_cores() {
  MPI_Comm machine = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  int ranks_here = 1;
  MPI_Comm_size(machine, &ranks_here);
  MPI_Comm_free(&machine);
  const int cores_each = static_cast<int>(std::thread::hardware_concurrency()) / ranks_here;
  spgrad::set_num_threads(std::clamp(cores_each, 1, spgrad::num_threads()));
}

}  // namespace

int my_rank() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

int run_on_ranks(int argc, char** argv, const std::function<int()>& work) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);  // our workers never call MPI
  int status = 1;
  try {
    if (my_rank() != 0 && std::freopen("/dev/null", "w", stdout) == nullptr) {
      throw std::runtime_error("cannot open /dev/null");
    }
    share_the_cores();
    status = work();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
  }
  // An error from outside spgrad::mpi may be this rank's alone, and the others would wait forever.
  if (status != 0) {
    std::fflush(stdout);
    MPI_Abort(MPI_COMM_WORLD, status);
  }
  MPI_Finalize();
  return 0;
}
