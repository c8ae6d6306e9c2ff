# Built as a solver author's program is: for this CPU, with its own Eigen beside the library's.
# Only part of the support code: its oracle has Eigen compiled for any CPU, which would clash here.
add_executable(spgrad_eigen_tests conversions_test.cpp solvers_test.cpp
  "$<FILTER:$<TARGET_OBJECTS:spgrad_test_support>,INCLUDE,/support/(checks|fixtures|harness)[.]>")
spgrad_configure_test_target(spgrad_eigen_tests)
target_include_directories(spgrad_eigen_tests PRIVATE ..)
target_compile_definitions(spgrad_eigen_tests PRIVATE BOOST_TEST_DYN_LINK)
target_link_libraries(spgrad_eigen_tests
  PRIVATE spgrad Eigen3::Eigen Boost::unit_test_framework Threads::Threads)
spgrad_compile_natively(spgrad_eigen_tests)

spgrad_register_suites(spgrad_eigen_tests)
