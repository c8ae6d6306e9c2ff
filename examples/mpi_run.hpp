// What the MPI examples share: starting and ending a run.
#pragma once

#include <functional>

// This process's number in MPI_COMM_WORLD.
int my_rank();

// The body of `main`. It runs `work` on every rank, of which only the first has a standard output.
// Unless that returns 0, it ends the whole run.
int run_on_ranks(int argc, char** argv, const std::function<int()>& work);
