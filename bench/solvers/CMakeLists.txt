# Apart from the other peers, so that spgrad-bench doesn't wait for Eigen's solvers to compile.
spgrad_add_peers(spgrad_bench_solver_peers eigen_solvers.cpp)

add_executable(spgrad-bench-solvers main.cpp measurements.cpp system.cpp)
spgrad_configure_target(spgrad-bench-solvers)
target_link_libraries(spgrad-bench-solvers
  PRIVATE spgrad::spgrad spgrad_bench_support spgrad_bench_solver_peers fmt::fmt)
set_target_properties(spgrad-bench-solvers PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(SPGRAD_BUILD_TESTS)
  add_test(NAME bench_solvers COMMAND ${CMAKE_COMMAND} -DBENCH=$<TARGET_FILE:spgrad-bench-solvers>
    -P ${CMAKE_CURRENT_SOURCE_DIR}/smoke_test.cmake)
  set_tests_properties(bench_solvers PROPERTIES LABELS bench)
endif()
