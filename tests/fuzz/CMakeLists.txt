# libFuzzer comes with Clang. ./dev fuzz builds the target "fuzzers" on an instrumented library.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  return()
endif()

# Optimising these once instrumented would be most of the build, and the fuzzers seldom run them.
if(SPGRAD_SANITIZE MATCHES fuzzer)
  set(slow src/cpu/simd/dispatch.cpp solvers/preconditioners/incomplete.cpp solvers/direct/lu.cpp)
  list(TRANSFORM slow PREPEND ${PROJECT_SOURCE_DIR}/)
  set_property(SOURCE ${slow} TARGET_DIRECTORY spgrad_objects APPEND PROPERTY COMPILE_OPTIONS -O0)
endif()

add_library(spgrad_fuzz_support OBJECT EXCLUDE_FROM_ALL fuzzer.cpp loaders.cpp)
spgrad_configure_target(spgrad_fuzz_support)
target_include_directories(spgrad_fuzz_support PUBLIC ..)
target_link_libraries(spgrad_fuzz_support PUBLIC spgrad ZLIB::ZLIB)

add_custom_target(fuzzers)
foreach(name constructors mtx npy npz safetensors)
  add_executable(spgrad_fuzz_${name} EXCLUDE_FROM_ALL ${name}.cpp)
  spgrad_configure_target(spgrad_fuzz_${name})
  target_link_libraries(spgrad_fuzz_${name} PRIVATE spgrad_fuzz_support)
  target_link_options(spgrad_fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers spgrad_fuzz_${name})
endforeach()
