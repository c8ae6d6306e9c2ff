include(support/Testing.cmake)

# It calls the public API without linking it, so that an executable may bring either the library or
# the library's objects.
add_library(spgrad_test_support OBJECT
  support/checks.cpp
  support/fixtures.cpp
  support/harness.cpp
  support/linear_systems.cpp
  support/op_checks.cpp
  support/op_table.cpp
  support/op_table_solvers.cpp
  support/op_table_sparse.cpp
  support/oracle.cpp)
spgrad_configure_test_target(spgrad_test_support)
target_include_directories(spgrad_test_support PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(spgrad_test_support PUBLIC BOOST_TEST_DYN_LINK)
target_link_libraries(spgrad_test_support
  PUBLIC Boost::unit_test_framework Threads::Threads PRIVATE Eigen3::Eigen)
# Some executables link only these objects and that of checks.cpp.
spgrad_compile_alone(spgrad_test_support support/fixtures.cpp support/harness.cpp)
# These loop over every element of every result.
set_source_files_properties(support/checks.cpp support/oracle.cpp PROPERTIES COMPILE_OPTIONS -O1)

# The suites that hold on any device. Each executable that links them chooses one.
add_library(spgrad_device_suites OBJECT
  api/errors_test.cpp
  api/known_faults_test.cpp
  api/long_sums_test.cpp
  api/op_table_test.cpp
  autograd/checkpoint_test.cpp
  autograd/clipping_test.cpp
  autograd/comparisons_test.cpp
  autograd/enable_grad_test.cpp
  autograd/engine_test.cpp
  autograd/functions_test.cpp
  autograd/jvp_test.cpp
  autograd/norms_test.cpp
  autograd/optimizers_test.cpp
  autograd/resuming_test.cpp
  io/devices_test.cpp
  solvers/constrained_test.cpp
  solvers/eigenpairs_test.cpp
  solvers/factorization_test.cpp
  solvers/failures_test.cpp
  solvers/incomplete_test.cpp
  solvers/iterative_test.cpp
  solvers/least_squares_test.cpp
  solvers/matrix_free_test.cpp
  solvers/multigrid_test.cpp
  solvers/null_space_test.cpp
  solvers/reuse_test.cpp
  solvers/roots_test.cpp
  solvers/solve_test.cpp
  solvers/steering_test.cpp
  solvers/triangular_test.cpp
  sparse/algebra_cases_test.cpp
  sparse/algebra_test.cpp
  sparse/attention_test.cpp
  sparse/blocks_test.cpp
  sparse/products_test.cpp
  sparse/regrowth_test.cpp
  sparse/sparse_test.cpp
  tensor/tensor_test.cpp)
spgrad_configure_test_target(spgrad_device_suites)
target_link_libraries(spgrad_device_suites PRIVATE spgrad_test_support)

add_executable(spgrad_tests
  autograd/modes_test.cpp
  core/runtime_test.cpp
  solvers/accuracy_test.cpp
  solvers/data_test.cpp
  solvers/least_squares_routes_test.cpp
  solvers/pivoting_test.cpp
  solvers/well_posed_test.cpp
  sparse/any_sparse_test.cpp
  sparse/frozen_test.cpp)
spgrad_configure_test_target(spgrad_tests)
target_link_libraries(spgrad_tests
  PRIVATE spgrad spgrad_device_suites spgrad_test_support)
spgrad_register_suites(spgrad_tests NEEDS_DATA data_solves)

add_subdirectory(cuda)
add_subdirectory(bindings/c)  # after cuda, whose suites it adds to
add_subdirectory(cpu)
add_subdirectory(differential)
if(SPGRAD_WITH_MPI)
  add_subdirectory(distributed)
endif()
add_subdirectory(eigen)
add_subdirectory(fuzz)
add_subdirectory(io)
add_subdirectory(serving)
