// How the incomplete factorisation of a rank's own block recovers from a bad pivot.
#pragma once

#include <petscksp.h>

namespace spgrad::mpi::detail {

// For block Jacobi, between its own set-up and its blocks'. It involves no other rank, and leaves
// the choice to PETSc's options if they make one.
void choose_block_shifts(PC block_jacobi, bool wants_positive_pivots);

}  // namespace spgrad::mpi::detail
