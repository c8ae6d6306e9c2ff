// What the benchmarks that run on several ranks share. All of them use MPI_COMM_WORLD.
#pragma once

#include <petscmat.h>

#include <functional>
#include <spgrad/mpi.hpp>
#include <string_view>
#include <vector>

#include "support/program.hpp"

namespace spgrad::bench {

int world_rank();
int world_size();

// The whole of `main`. It starts PETSc, and gives each rank one thread.
int run_on_ranks(std::string_view program, std::string_view usage, int argc, char** argv,
                 void (*run)(Arguments));

// The argument at that place, if there is one. The most is the side of the largest cube.
std::int64_t number_in(const Arguments& arguments, std::size_t place, std::int64_t otherwise);

void check(PetscErrorCode code);

// The caller destroys it.
Mat to_petsc(const CsrTensor& my_rows);

// Alternates the contenders, and gives each one's median of the slowest rank's seconds.
std::vector<double> slowest_ranks_medians(const std::vector<std::function<void()>>& contenders,
                                          int rounds);

double largest_of_ranks(double value);

}  // namespace spgrad::bench
