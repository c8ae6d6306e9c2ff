# See Note [Native code stays apart] in ../peers/peers.hpp.
target_sources(spgrad_bench_peers PRIVATE eigen_spgemm.cpp)

add_executable(spgrad-bench-spgemm spgemm.cpp)
spgrad_configure_target(spgrad-bench-spgemm)
target_link_libraries(spgrad-bench-spgemm
  PRIVATE spgrad::spgrad spgrad_bench_support spgrad_bench_peers fmt::fmt)
set_target_properties(spgrad-bench-spgemm PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(SPGRAD_BUILD_TESTS)
  set(matrix ${CMAKE_CURRENT_BINARY_DIR}/cycle.mtx)
  file(WRITE ${matrix}
    "%%MatrixMarket matrix coordinate pattern general\n3 3 4\n1 1\n1 2\n2 3\n3 1\n")
  add_test(NAME bench_spgemm COMMAND spgrad-bench-spgemm ${matrix})
  set_tests_properties(bench_spgemm PROPERTIES LABELS bench)
endif()
