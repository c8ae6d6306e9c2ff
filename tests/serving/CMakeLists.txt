add_executable(spgrad_serving_tests frozen_test.cpp threads_test.cpp)

# Apart, as it replaces operator new.
add_executable(spgrad_allocation_tests allocation_test.cpp watched_heap.cpp)

foreach(target spgrad_serving_tests spgrad_allocation_tests)
  spgrad_configure_test_target(${target})
  target_link_libraries(${target} PRIVATE spgrad spgrad_test_support)
  spgrad_register_suites(${target})
endforeach()
