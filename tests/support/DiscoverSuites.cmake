# Run by CTest on behalf of spgrad_register_suites, which sets the variables.
cmake_policy(VERSION 3.25)

execute_process(COMMAND "${executable}" --list_content
  RESULT_VARIABLE status OUTPUT_VARIABLE content ERROR_VARIABLE content)
# The listing is a tree, in which only top-level names start a line.
string(REGEX MATCHALL "\n[A-Za-z0-9_]+" suites "\n${content}")

if(NOT status EQUAL 0 OR NOT suites)
  # An executable that is missing or broken must fail the run, not drop out of it.
  get_filename_component(name "${executable}" NAME_WE)
  add_test("${name}_lists_its_suites" "${executable}" --list_content)
  set_tests_properties("${name}_lists_its_suites" PROPERTIES LABELS "${label}")
  return()
endif()

foreach(suite IN LISTS suites)
  string(STRIP "${suite}" suite)
  if(suite IN_LIST needs_data AND "$ENV{SPGRAD_DATA}" STREQUAL "")
    add_test("${prefix}${suite}" "${cmake}" -E echo "skipped: SPGRAD_DATA is not set")
    set_tests_properties("${prefix}${suite}" PROPERTIES SKIP_REGULAR_EXPRESSION "skipped")
  else()
    add_test("${prefix}${suite}" "${executable}" "--run_test=${suite}" --color_output=no)
  endif()
  set_tests_properties("${prefix}${suite}" PROPERTIES LABELS "${label}" SKIP_RETURN_CODE 77)
endforeach()
