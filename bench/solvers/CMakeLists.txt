# Apart from the other peers, so that spgrad-bench doesn't wait for Eigen's solvers to compile.
spgrad_add_peers(spgrad_bench_solver_peers eigen_solvers.cpp)

spgrad_add_bench_program(spgrad-bench-solvers
  main.cpp options.cpp                                         # what to run
  sources.cpp generators.cpp system.cpp                        # on which systems
  peer_routes.cpp pardiso_choice.cpp                           # beside what
  blocks.cpp constraints.cpp eigenpairs.cpp incomplete.cpp
  direct.cpp cg.cpp reuse.cpp memory.cpp child.cpp table.cpp)  # the modes
target_link_libraries(spgrad-bench-solvers PRIVATE spgrad_bench_solver_peers spgrad_bench_peers)
spgrad_add_bench_tests(spgrad-bench-solvers
  solvers solver_systems solver_options solver_reuse solver_pairs solver_incomplete solver_pardiso)

# The script fails if spgrad and SciPy disagree.
if(SPGRAD_BUILD_TESTS AND SPGRAD_PYTHON)
  add_test(NAME bench_eigsh COMMAND ${SPGRAD_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/eigsh.py
    $<TARGET_FILE:spgrad-bench-solvers> poisson2d:12 random:600 --rounds 1)
  set_tests_properties(bench_eigsh PROPERTIES LABELS bench)
endif()
