cmake_minimum_required(VERSION 3.25)
project(spgrad VERSION 0.1.0 DESCRIPTION "Sparse linear algebra with gradients" LANGUAGES CXX)

option(BUILD_SHARED_LIBS "Build spgrad as a shared library" ON)
option(SPGRAD_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(SPGRAD_BUILD_BENCH "Build spgrad-bench" ${PROJECT_IS_TOP_LEVEL})
option(SPGRAD_WERROR "Treat compiler warnings as errors" OFF)
set(SPGRAD_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/Targets.cmake)
include(cmake/Cuda.cmake)

find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(TBB REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
set(SPGRAD_DEPENDENCIES fmt::fmt hwy::hwy TBB::tbb Threads::Threads ZLIB::ZLIB)

spgrad_add_objects(spgrad_objects)
add_subdirectory(src)
add_subdirectory(src/cuda)
add_subdirectory(autograd)
add_subdirectory(sparse)

add_library(spgrad $<TARGET_OBJECTS:spgrad_objects>)
add_library(spgrad::spgrad ALIAS spgrad)
spgrad_configure_target(spgrad)
set_target_properties(spgrad PROPERTIES
  LINKER_LANGUAGE CXX VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
target_include_directories(spgrad PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(spgrad PRIVATE ${SPGRAD_DEPENDENCIES})
foreach(objects IN LISTS SPGRAD_CUDA_OBJECTS)
  target_sources(spgrad PRIVATE $<TARGET_OBJECTS:${objects}>)
endforeach()
if(SPGRAD_WITH_CUDA)
  target_link_libraries(spgrad PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
  # The runtime's symbols stay inside, apart from any copy that the host program has.
  target_link_options(spgrad PRIVATE LINKER:--exclude-libs,ALL)
endif()

if(SPGRAD_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  if(SPGRAD_WITH_CUDA)
    add_subdirectory(tools/vendor_checks)
  endif()
endif()
if(SPGRAD_BUILD_BENCH)
  add_subdirectory(bench)
endif()

include(cmake/Install.cmake)
