# See Note [Native code stays apart] in peers.hpp.
include(CheckCXXCompilerFlag)
include(CheckLinkerFlag)
include(mkl.cmake)

find_package(Eigen3 REQUIRED NO_MODULE)
find_package(OpenMP REQUIRED COMPONENTS CXX)

add_library(spgrad_bench_peers SHARED peers.cpp eigen.cpp)
spgrad_configure_target(spgrad_bench_peers)
set_target_properties(spgrad_bench_peers PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_link_libraries(spgrad_bench_peers PRIVATE Eigen3::Eigen OpenMP::OpenMP_CXX)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
check_linker_flag(CXX "LINKER:--version-script=${exports}" SPGRAD_HAS_VERSION_SCRIPT)
if(SPGRAD_HAS_VERSION_SCRIPT)
  target_link_options(spgrad_bench_peers PRIVATE "LINKER:--version-script=${exports}")
  set_target_properties(spgrad_bench_peers PROPERTIES LINK_DEPENDS ${exports})
endif()

check_cxx_compiler_flag(-march=native SPGRAD_HAS_MARCH_NATIVE)
if(SPGRAD_HAS_MARCH_NATIVE)
  target_compile_options(spgrad_bench_peers PRIVATE -march=native)
endif()

if(TARGET spgrad_mkl)
  target_sources(spgrad_bench_peers PRIVATE mkl.cpp)
  target_compile_definitions(spgrad_bench_peers PRIVATE SPGRAD_BENCH_MKL)
  target_link_libraries(spgrad_bench_peers PRIVATE spgrad_mkl)
endif()
