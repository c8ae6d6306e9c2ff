# A target of its own, so that the rest compiles alike with CUDA and without.
if(SPGRAD_WITH_CUDA)
  spgrad_add_bench_library(spgrad_bench_cuda OBJECT
    cuda_platform.cpp cusparse_contender.cpp gpu.cpp)
  target_include_directories(spgrad_bench_cuda PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(spgrad_bench_cuda PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
else()
  spgrad_add_bench_library(spgrad_bench_cuda OBJECT absent.cpp)
endif()
