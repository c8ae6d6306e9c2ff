# spgrad_add_program_tests(PROGRAM PREFIX prefix LABEL label TESTS name...)
# Adds the tests prefix_name, which run a program as a user would. Each is the function test_name in
# the calling folder's tests.cmake; RunProgramTest.cmake has what that may use.
function(spgrad_add_program_tests program)
  if(NOT SPGRAD_BUILD_TESTS)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PREFIX;LABEL" TESTS)
  foreach(test IN LISTS arg_TESTS)
    add_test(NAME ${arg_PREFIX}_${test} COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:${program}>
      -DTESTS=${CMAKE_CURRENT_SOURCE_DIR}/tests.cmake -DTEST=${test}
      -P ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/RunProgramTest.cmake)
    set_tests_properties(${arg_PREFIX}_${test} PROPERTIES
      LABELS ${arg_LABEL} SKIP_REGULAR_EXPRESSION "Skipped: ")
  endforeach()
endfunction()
