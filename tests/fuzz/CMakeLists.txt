# libFuzzer comes with Clang. ./dev fuzz builds the target "fuzzers" on an instrumented library.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  return()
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
