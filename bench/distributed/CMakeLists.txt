spgrad_add_bench_library(spgrad_bench_ranks STATIC mesh.cpp ranks.cpp)
target_link_libraries(spgrad_bench_ranks PUBLIC spgrad::mpi PkgConfig::spgrad_petsc)

spgrad_add_bench_program(spgrad-bench-mpi product.cpp)
target_link_libraries(spgrad-bench-mpi PRIVATE spgrad_bench_ranks)
add_dependencies(spgrad_mpi_programs spgrad-bench-mpi)

spgrad_add_bench_program(spgrad-bench-mpi-solve solve.cpp)
target_link_libraries(spgrad-bench-mpi-solve PRIVATE spgrad_bench_ranks)
add_dependencies(spgrad_mpi_programs spgrad-bench-mpi-solve)

# Each fails if a result is wrong.
if(SPGRAD_BUILD_TESTS)
  spgrad_add_mpi_test(mpi/bench_time 2 $<TARGET_FILE:spgrad-bench-mpi> time 12 5)
  spgrad_add_mpi_test(mpi/bench_traffic 3 $<TARGET_FILE:spgrad-bench-mpi> traffic 12 5)
  spgrad_add_mpi_test(mpi/bench_solve 2 $<TARGET_FILE:spgrad-bench-mpi-solve> all 8 1)
endif()
