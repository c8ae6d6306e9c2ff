# Decides whether spgrad::mpi is built, and sets SPGRAD_WITH_MPI.
# A parent project must ask, as the search fills its cache with MPI's settings.
set(mpi_default OFF)
if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  set(mpi_default AUTO)
endif()
set(SPGRAD_MPI ${mpi_default} CACHE STRING
  "Build spgrad::mpi: ON, OFF, or AUTO for where PETSc is found")
set_property(CACHE SPGRAD_MPI PROPERTY STRINGS AUTO ON OFF)
set(SPGRAD_WITH_MPI OFF)
if(NOT SPGRAD_MPI)
  return()
endif()

find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(spgrad_petsc QUIET IMPORTED_TARGET PETSc>=3.18)
endif()
if(spgrad_petsc_FOUND)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI QUIET COMPONENTS CXX)
endif()
if(spgrad_petsc_FOUND AND MPI_CXX_FOUND)
  # PETSc's header refuses another MPI than its own, which must not fail the whole build.
  include(CheckCXXSymbolExists)
  block()
    set(CMAKE_REQUIRED_QUIET ON)
    set(CMAKE_REQUIRED_LIBRARIES PkgConfig::spgrad_petsc MPI::MPI_CXX)
    check_cxx_symbol_exists(PetscFinalize petscsys.h SPGRAD_PETSC_SUITS_MPI)
  endblock()
  set(SPGRAD_WITH_MPI ${SPGRAD_PETSC_SUITS_MPI})
endif()

if(SPGRAD_WITH_MPI)
  message(STATUS "spgrad: building spgrad::mpi with PETSc ${spgrad_petsc_VERSION}")
elseif(SPGRAD_MPI STREQUAL "AUTO")
  message(STATUS "spgrad: PETSc and its MPI were not found, so spgrad::mpi is left out")
else()
  message(FATAL_ERROR "spgrad: spgrad::mpi needs PETSc 3.18 or later, its MPI, and pkg-config. "
    "Install them, or set SPGRAD_MPI=OFF:\n"
    "  Debian or Ubuntu:  apt-get install libpetsc-real-dev pkgconf\n"
    "  conda-forge:       conda install -c conda-forge petsc pkgconf\n"
    "For a PETSc of your own, add its lib/pkgconfig to PKG_CONFIG_PATH.")
endif()

# spgrad_add_mpi_test(NAME RANKS COMMAND...)
# A deadlock ends at the time limit.
function(spgrad_add_mpi_test name ranks)
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/scripts/local-mpiexec ${ranks} ${ARGN})
  # Neither MPI nor PETSc frees all that it allocates.
  set_tests_properties(${name} PROPERTIES LABELS mpi TIMEOUT 300 PROCESSORS ${ranks}
    ENVIRONMENT "MPIEXEC=${MPIEXEC_EXECUTABLE};LSAN_OPTIONS=detect_leaks=0")
endfunction()

# What `./dev test mpi` builds. Each folder adds its own programs.
add_custom_target(spgrad_mpi_programs)
