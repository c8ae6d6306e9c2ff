add_subdirectory(peers)

find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# What all the programs here share.
add_library(spgrad_bench_support STATIC machine.cpp matrix_files.cpp turns.cpp)

add_library(spgrad_bench_common OBJECT
  cases.cpp ceiling.cpp cpu_platform.cpp json_report.cpp main.cpp portrait.cpp problem.cpp race.cpp
  reference.cpp results.cpp settings.cpp spgrad_contender.cpp table_report.cpp trial.cpp
  workloads.cpp)
target_compile_definitions(spgrad_bench_common PRIVATE SPGRAD_VERSION="${PROJECT_VERSION}")
target_link_libraries(spgrad_bench_common
  PUBLIC spgrad_bench_support PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

# A target of its own, so that the rest compiles alike with CUDA and without.
if(SPGRAD_WITH_CUDA)
  add_library(spgrad_bench_cuda OBJECT
    cuda/cuda_platform.cpp cuda/cusparse_contender.cpp cuda/gpu.cpp)
  target_link_libraries(spgrad_bench_cuda PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
else()
  add_library(spgrad_bench_cuda OBJECT cuda/absent.cpp)
endif()
target_include_directories(spgrad_bench_cuda PRIVATE .)

add_executable(spgrad-bench caches.cpp peer_contender.cpp rates.cpp)
target_link_libraries(spgrad-bench PRIVATE spgrad_bench_common spgrad_bench_cuda spgrad_bench_peers)

# The same program without the CPU's peers, for the GPU bundle.
add_executable(spgrad_bench_portable EXCLUDE_FROM_ALL no_peers.cpp)
target_link_libraries(spgrad_bench_portable PRIVATE spgrad_bench_common spgrad_bench_cuda)
set_target_properties(spgrad_bench_portable PROPERTIES
  OUTPUT_NAME spgrad-bench RUNTIME_OUTPUT_DIRECTORY portable)

add_executable(spgrad-bench-memory memory.cpp)
target_link_libraries(spgrad-bench-memory PRIVATE spgrad_bench_support)
set_target_properties(spgrad-bench spgrad-bench-memory PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

foreach(target spgrad_bench_support spgrad_bench_common spgrad_bench_cuda spgrad_bench_portable
    spgrad-bench spgrad-bench-memory)
  spgrad_configure_target(${target})
  target_link_libraries(${target} PRIVATE spgrad::spgrad fmt::fmt)
endforeach()

if(SPGRAD_BUILD_TESTS)
  foreach(test layer frozen half ceiling json table refusals no_gpu cuda)
    add_test(NAME bench_${test} COMMAND ${CMAKE_COMMAND} -DBENCH=$<TARGET_FILE:spgrad-bench>
      -DTEST=${test} -P ${CMAKE_CURRENT_SOURCE_DIR}/smoke_tests.cmake)
    set_tests_properties(bench_${test} PROPERTIES LABELS bench)
  endforeach()
  foreach(layout csr coo)
    add_test(NAME bench_memory_${layout} COMMAND spgrad-bench-memory ${layout} 1e4)
    set_tests_properties(bench_memory_${layout} PROPERTIES LABELS bench)
  endforeach()
  set_tests_properties(bench_cuda PROPERTIES SKIP_REGULAR_EXPRESSION "skipped: ")
endif()

add_subdirectory(algebra)
add_subdirectory(reports)
add_subdirectory(serving)
add_subdirectory(solvers)
