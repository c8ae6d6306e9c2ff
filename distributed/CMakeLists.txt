# spgrad::mpi. It is a library of its own, as PETSc may link code under the GPL.
add_library(spgrad_mpi
  ballot.cpp
  communicator.cpp
  distributed_matrix.cpp
  distributed_products.cpp
  halo.cpp
  lifetime.cpp
  load_rows.cpp
  partition.cpp
  petsc.cpp
  rank_sums.cpp
  solve/block_shifts.cpp
  solve/checked_solve.cpp
  solve/distributed_solve.cpp
  solve/distributed_system.cpp
  solve/isolated_matrix.cpp
  solve/option_database.cpp
  solve/petsc_basis.cpp
  solve/petsc_matrix.cpp
  solve/petsc_solver.cpp
  solve/petsc_vectors.cpp
  solve/recipe.cpp
  solve/set_up.cpp
  solve/solve_checks.cpp
  solve/solver_pool.cpp
  solve/users_functions.cpp
  split_rows.cpp)
add_library(spgrad::mpi ALIAS spgrad_mpi)
spgrad_configure_target(spgrad_mpi)
# It uses the core's internals, so it is tied to the minor release.
set_target_properties(spgrad_mpi PROPERTIES EXPORT_NAME mpi VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR} POSITION_INDEPENDENT_CODE ON
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
# Otherwise <mpi.h> brings in MPI's C++ bindings, which the standard has dropped.
target_compile_definitions(spgrad_mpi INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
target_include_directories(spgrad_mpi PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(spgrad_mpi PUBLIC spgrad MPI::MPI_CXX PRIVATE PkgConfig::spgrad_petsc fmt::fmt)
if(BUILD_SHARED_LIBS)
  # MPI and PETSc call back into it when they end.
  target_link_options(spgrad_mpi PRIVATE LINKER:-z,nodelete)
endif()
