# Each target is a test that replays its corpus. With libFuzzer, which ./dev fuzz asks for, it is a
# fuzzer instead.
add_library(spgrad_fuzz_support OBJECT fuzzer.cpp loaders.cpp)
spgrad_configure_test_target(spgrad_fuzz_support)
target_include_directories(spgrad_fuzz_support PUBLIC ..)
target_link_libraries(spgrad_fuzz_support PUBLIC spgrad ZLIB::ZLIB)

if(SPGRAD_SANITIZE MATCHES fuzzer)
  # Optimising these once instrumented would be most of the build, and the fuzzers seldom run them.
  set(slow src/cpu/simd/dispatch.cpp solvers/direct/lu.cpp)
  list(TRANSFORM slow PREPEND ${PROJECT_SOURCE_DIR}/)
  set_property(SOURCE ${slow} TARGET_DIRECTORY spgrad_objects APPEND PROPERTY COMPILE_OPTIONS -O0)
  target_link_options(spgrad_fuzz_support INTERFACE -fsanitize=fuzzer)
else()
  target_sources(spgrad_fuzz_support PRIVATE replay.cpp)
  target_link_libraries(spgrad_fuzz_support PUBLIC LibArchive::LibArchive)
endif()

add_custom_target(fuzzers)
foreach(name constructors mtx npy npz safetensors)
  add_executable(spgrad_fuzz_${name} ${name}.cpp)
  spgrad_configure_test_target(spgrad_fuzz_${name})
  target_link_libraries(spgrad_fuzz_${name} PRIVATE spgrad_fuzz_support)
  add_dependencies(fuzzers spgrad_fuzz_${name})
  add_test(NAME corpus/${name}
    COMMAND spgrad_fuzz_${name} ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name}.tar.gz)
  set_tests_properties(corpus/${name} PROPERTIES LABELS corpus)
endforeach()
