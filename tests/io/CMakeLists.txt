add_executable(spgrad_io_tests
  binary_formats_test.cpp
  checkpoints_test.cpp
  data_files_test.cpp
  hosts_test.cpp
  limits_test.cpp
  matrix_market_test.cpp
  mtx_numbers_test.cpp
  released_files_test.cpp
  saving_test.cpp
  states_test.cpp
  tar_test.cpp
  "$<FILTER:$<TARGET_OBJECTS:spgrad_test_support>,INCLUDE,/support/(checks|fixtures|harness)[.]>")
spgrad_configure_test_target(spgrad_io_tests)
target_include_directories(spgrad_io_tests PRIVATE ..)
target_compile_definitions(spgrad_io_tests PRIVATE BOOST_TEST_DYN_LINK
  SPGRAD_IO_TESTS="${CMAKE_CURRENT_SOURCE_DIR}")
if(SPGRAD_SANITIZE)
  set_source_files_properties(limits_test.cpp PROPERTIES COMPILE_DEFINITIONS SPGRAD_SANITIZED)
endif()
target_link_libraries(spgrad_io_tests
  PRIVATE spgrad Boost::unit_test_framework Threads::Threads ZLIB::ZLIB)
spgrad_register_suites(spgrad_io_tests NEEDS_DATA data_files)

add_executable(spgrad_convert convert.cpp)
spgrad_configure_test_target(spgrad_convert)
target_link_libraries(spgrad_convert PRIVATE spgrad)

if(SPGRAD_PYTHON)
  add_test(NAME python_files COMMAND ${SPGRAD_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/interop_test.py
    $<TARGET_FILE:spgrad_convert>)
else()
  add_test(NAME python_files COMMAND ${CMAKE_COMMAND} -E echo "skipped: SPGRAD_PYTHON is not set")
  set_tests_properties(python_files PROPERTIES SKIP_REGULAR_EXPRESSION "skipped")
endif()
