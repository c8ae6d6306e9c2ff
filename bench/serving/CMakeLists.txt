add_executable(spgrad-bench-serving serving.cpp)
spgrad_configure_target(spgrad-bench-serving)
target_link_libraries(spgrad-bench-serving
  PRIVATE spgrad::spgrad spgrad_bench_support fmt::fmt Threads::Threads)
set_target_properties(spgrad-bench-serving PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(SPGRAD_BUILD_TESTS)
  add_test(NAME bench_serving COMMAND spgrad-bench-serving --quick)
  set_tests_properties(bench_serving PROPERTIES LABELS bench)
endif()
