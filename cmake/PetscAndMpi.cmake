# Gives PkgConfig::spgrad_petsc and MPI::MPI_CXX, here and to the users of a static spgrad::mpi.
find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(spgrad_petsc QUIET IMPORTED_TARGET PETSc>=3.18)
endif()
if(spgrad_petsc_FOUND)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI QUIET COMPONENTS CXX)
endif()
