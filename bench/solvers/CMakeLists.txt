# Apart from the other peers, so that spgrad-bench doesn't wait for Eigen's solvers to compile.
spgrad_add_peers(spgrad_bench_solver_peers eigen_solvers.cpp)

spgrad_add_bench_program(spgrad-bench-solvers
  main.cpp options.cpp                                         # what to run
  sources.cpp generators.cpp system.cpp                        # on which systems
  peer_routes.cpp pardiso_choice.cpp                           # beside what
  amg.cpp blocks.cpp cg.cpp constraints.cpp direct.cpp         # the modes
  eigenpairs.cpp incomplete.cpp memory.cpp reuse.cpp child.cpp table.cpp)
target_link_libraries(spgrad-bench-solvers PRIVATE spgrad_bench_solver_peers spgrad_bench_peers)

# They bring MPI and code under the GPL into the program, so they are left out unless asked for.
option(SPGRAD_BENCH_MULTIGRID_PEERS "Compare multigrid with hypre's and PETSc's" OFF)
if(SPGRAD_BENCH_MULTIGRID_PEERS)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(petsc REQUIRED IMPORTED_TARGET PETSc ompi-c)
  find_path(SPGRAD_HYPRE_INCLUDE_DIR HYPRE.h PATH_SUFFIXES hypre REQUIRED)
  find_library(SPGRAD_HYPRE_LIBRARY HYPRE REQUIRED)
  spgrad_add_bench_library(spgrad_bench_multigrid_peers STATIC boomeramg.cpp gamg.cpp)
  target_include_directories(spgrad_bench_multigrid_peers SYSTEM PRIVATE ${SPGRAD_HYPRE_INCLUDE_DIR})
  target_compile_definitions(spgrad_bench_multigrid_peers PRIVATE OMPI_SKIP_MPICXX)
  target_link_libraries(spgrad_bench_multigrid_peers PRIVATE ${SPGRAD_HYPRE_LIBRARY} PkgConfig::petsc)
  target_link_libraries(spgrad-bench-solvers PRIVATE spgrad_bench_multigrid_peers)
else()
  target_sources(spgrad-bench-solvers PRIVATE no_multigrid_peers.cpp)
endif()

spgrad_add_bench_tests(spgrad-bench-solvers
  solvers solver_systems solver_options solver_reuse solver_pairs solver_incomplete solver_amg
  solver_pardiso)

# The script fails if spgrad and SciPy disagree.
if(SPGRAD_BUILD_TESTS AND SPGRAD_PYTHON)
  add_test(NAME bench_eigsh COMMAND ${SPGRAD_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/eigsh.py
    $<TARGET_FILE:spgrad-bench-solvers> poisson2d:12 random:600 --rounds 1)
  set_tests_properties(bench_eigsh PROPERTIES LABELS bench)
endif()
