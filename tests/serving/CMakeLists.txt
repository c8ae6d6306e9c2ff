add_executable(spgrad_serving_tests threads_test.cpp)
# The sanitizers' runtimes need larger stacks and address spaces, and may hang after a fork.
if(NOT SPGRAD_SANITIZE)
  target_sources(spgrad_serving_tests PRIVATE process_test.cpp)
endif()

# Apart, as it replaces operator new.
add_executable(spgrad_allocation_tests
  allocation_test.cpp growth_test.cpp recycling_test.cpp watched_heap.cpp)

foreach(target spgrad_serving_tests spgrad_allocation_tests)
  spgrad_configure_test_target(${target})
  target_link_libraries(${target} PRIVATE spgrad spgrad_test_support)
  spgrad_register_suites(${target})
endforeach()
