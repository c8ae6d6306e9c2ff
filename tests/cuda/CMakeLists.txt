add_executable(spgrad_without_gpu_tests without_gpu_test.cpp)
spgrad_configure_test_target(spgrad_without_gpu_tests)
target_link_libraries(spgrad_without_gpu_tests PRIVATE spgrad spgrad_test_support)
target_compile_definitions(spgrad_without_gpu_tests
  PRIVATE SPGRAD_WITH_CUDA=$<BOOL:${SPGRAD_WITH_CUDA}>)
spgrad_register_suites(spgrad_without_gpu_tests)

if(NOT SPGRAD_WITH_CUDA)
  return()
endif()

if(BUILD_SHARED_LIBS)
  add_test(NAME the_library_needs_no_cuda_library COMMAND ${CMAKE_OBJDUMP} -p $<TARGET_FILE:spgrad>)
  set_tests_properties(the_library_needs_no_cuda_library PROPERTIES
    PASS_REGULAR_EXPRESSION "NEEDED" FAIL_REGULAR_EXPRESSION "NEEDED +lib(cu|nv)")
endif()

add_subdirectory(library_search)
add_subdirectory(stand_in)
add_subdirectory(vendor_checks)

# The suites that run both on a GPU and on the stand-in.
add_library(spgrad_cuda_suites OBJECT
  kernels_test.cpp parity_test.cpp positions_test.cpp run_ahead_test.cpp streams_test.cpp)
spgrad_configure_test_target(spgrad_cuda_suites)
target_include_directories(spgrad_cuda_suites PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(spgrad_cuda_suites SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(spgrad_cuda_suites PRIVATE spgrad_test_support)
set(suites spgrad_cuda_suites spgrad_device_suites spgrad_test_support)

add_executable(spgrad_cuda_tests on_gpu.cpp)
spgrad_configure_test_target(spgrad_cuda_tests)
target_link_libraries(spgrad_cuda_tests PRIVATE spgrad ${suites} CUDA::cudart_static)
spgrad_register_suites(spgrad_cuda_tests PREFIX cuda/ LABEL cuda)
add_subdirectory(bundle)

add_executable(spgrad_cuda_host_tests
  on_stand_in.cpp resources_test.cpp routes_test.cpp runtime_test.cpp stand_in_test.cpp
  waits_test.cpp)
spgrad_configure_test_target(spgrad_cuda_host_tests)
target_link_libraries(spgrad_cuda_host_tests
  PRIVATE spgrad_objects spgrad_cuda_host spgrad_cuda_stand_in ${suites})
spgrad_register_suites(spgrad_cuda_host_tests PREFIX cuda-host/ LABEL cuda-host)

# The stand-in as other machines; see stand_in/machine.hpp.
function(spgrad_test_stand_in_as name setting)
  list(JOIN ARGN : suites)
  add_test(NAME cuda-host/${name} COMMAND spgrad_cuda_host_tests --run_test=${suites})
  set_tests_properties(cuda-host/${name} PROPERTIES ENVIRONMENT ${setting} LABELS cuda-host)
endfunction()
spgrad_test_stand_in_as(without_pools SPGRAD_STAND_IN_NO_POOLS=1
  streams dlpack_streams two_devices contexts device_pool/with_or_without*)
spgrad_test_stand_in_as(as_cuda_12.6 SPGRAD_STAND_IN_CUSPARSE=12.5.4 streams resources shared_memory)
spgrad_test_stand_in_as(as_cuda_13.1 SPGRAD_STAND_IN_CUSPARSE=12.7.2 streams resources shared_memory)
