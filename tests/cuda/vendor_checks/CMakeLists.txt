# It asks about cuSPARSE alone, so it links that and not spgrad.
add_executable(spgrad-vendor-checks arrays.cpp call.cpp checks.cpp main.cpp trial.cpp)
spgrad_configure_target(spgrad-vendor-checks)
target_include_directories(spgrad-vendor-checks PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(spgrad-vendor-checks PRIVATE CUDA::cusparse CUDA::cudart_static fmt::fmt)
set_target_properties(spgrad-vendor-checks PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_test(NAME vendor_checks COMMAND spgrad-vendor-checks)
set_tests_properties(vendor_checks PROPERTIES LABELS cuda SKIP_RETURN_CODE 77)
