spgrad_add_bench_library(spgrad_bench_systems STATIC
  ../solvers/generators.cpp ../solvers/sources.cpp)
spgrad_add_bench_program(spgrad-bench-cg cg_iteration.cpp)
spgrad_add_bench_program(spgrad-bench-matrix write_matrix.cpp)
target_link_libraries(spgrad-bench-cg PRIVATE spgrad_bench_systems)
target_link_libraries(spgrad-bench-matrix PRIVATE spgrad_bench_systems)
spgrad_add_bench_tests(spgrad-bench-cg cg_iteration)
spgrad_add_bench_tests(spgrad-bench-matrix written_matrices)
spgrad_add_bench_tests(spgrad-bench no_gpu cuda)

# A target of its own, so that the rest compiles alike with CUDA and without.
if(NOT SPGRAD_WITH_CUDA)
  spgrad_add_bench_library(spgrad_bench_cuda OBJECT absent.cpp)
  return()
endif()

spgrad_add_bench_library(spgrad_bench_cuda OBJECT
  cuda_platform.cpp cusparse_contender.cpp gpu.cpp)
target_include_directories(spgrad_bench_cuda PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(spgrad_bench_cuda PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
spgrad_add_bench_library(spgrad_bench_loaded_cusparse STATIC loaded_cusparse.cpp)
target_include_directories(spgrad_bench_loaded_cusparse PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(spgrad_bench_loaded_cusparse PRIVATE CUDA::toolkit ${CMAKE_DL_LIBS})
target_link_libraries(spgrad_bench_cuda PRIVATE spgrad_bench_loaded_cusparse)

# The same code on the tests' stand-in, where its results are checked and its times mean nothing.
if(SPGRAD_BUILD_TESTS AND BUILD_SHARED_LIBS)
  set(stand_in spgrad_objects spgrad_cuda_host spgrad_cuda_stand_in)
  add_executable(spgrad_bench_on_stand_in
    stand_in_cusparse.cpp ../products/no_peers.cpp $<TARGET_OBJECTS:spgrad_bench_cuda>)
  spgrad_configure_target(spgrad_bench_on_stand_in)
  target_link_libraries(spgrad_bench_on_stand_in PRIVATE spgrad_bench_products ${stand_in})
  spgrad_add_program_tests(spgrad_bench_on_stand_in PREFIX cuda-host/bench LABEL cuda-host
    TESTS routes)
endif()
