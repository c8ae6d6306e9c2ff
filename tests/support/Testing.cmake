# Tests spend their time in the library, so optimising them would only slow the build.
function(spgrad_configure_test_target target)
  spgrad_configure_target(${target})
  target_compile_options(${target} PRIVATE -O0)
endfunction()

# spgrad_register_suites(<target> [PREFIX <text>] [LABEL <label>] [NEEDS_DATA <suite>...])
#
# Gives CTest one test for each top-level suite of a Boost.Test executable, named <text><suite>.
# The executable is asked for its suites whenever CTest starts, so none can be forgotten.
# The NEEDS_DATA suites show as skipped unless the environment has SPGRAD_DATA, and any suite
# does if the executable exits with 77.
function(spgrad_register_suites target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PREFIX;LABEL" NEEDS_DATA)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}_suites)
  file(GENERATE OUTPUT ${script}-$<CONFIG>.cmake CONTENT "
set(executable [[$<TARGET_FILE:${target}>]])
set(prefix [[${arg_PREFIX}]])
set(label [[${arg_LABEL}]])
set(needs_data [[${arg_NEEDS_DATA}]])
set(cmake [[${CMAKE_COMMAND}]])
include([[${CMAKE_CURRENT_FUNCTION_LIST_DIR}/DiscoverSuites.cmake]])
")
  set(config "${CMAKE_BUILD_TYPE}")
  if(CMAKE_CONFIGURATION_TYPES)
    set(config "\${CTEST_CONFIGURATION_TYPE}")
  endif()
  file(WRITE ${script}.cmake "include(\"${script}-${config}.cmake\")\n")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${script}.cmake)
endfunction()
