# cmake -DPROGRAM=<program> -DTESTS=<script> -DTEST=<name> -P RunProgramTest.cmake
# Calls the script's function test_<name>. The program runs in `scratch`, which starts empty.
# A test skips by printing "Skipped: " and its reason.
cmake_minimum_required(VERSION 3.25)

set(scratch ${CMAKE_CURRENT_BINARY_DIR}/scratch/${TEST})
file(REMOVE_RECURSE ${scratch})
file(MAKE_DIRECTORY ${scratch})

# run(STATUS ARGUMENT...) sets `out` and `err`.
macro(run expected_status)
  execute_process(COMMAND ${PROGRAM} ${ARGN} WORKING_DIRECTORY ${scratch}
    RESULT_VARIABLE status OUTPUT_VARIABLE out ERROR_VARIABLE err)
  if(NOT status STREQUAL "${expected_status}")
    message(FATAL_ERROR "${ARGN}: exit status ${status}, not ${expected_status}\n${out}${err}")
  endif()
endmacro()

function(expect_match text pattern)
  if(NOT text MATCHES "${pattern}")
    message(SEND_ERROR "expected ${pattern} in:\n${text}")
  endif()
endfunction()

function(expect_no_match text pattern)
  if(text MATCHES "${pattern}")
    message(SEND_ERROR "found ${CMAKE_MATCH_0} in:\n${text}")
  endif()
endfunction()

# expect(STATUS PATTERN ARGUMENT...) matches `output`, which it sets to both streams.
function(expect expected_status pattern)
  run(${expected_status} ${ARGN})
  expect_match("${out}${err}" "${pattern}")
  set(output "${out}${err}" PARENT_SCOPE)
endfunction()

# expect_refusal(PATTERN ARGUMENT...) wants status 2, and nothing but the program's own error.
function(expect_refusal pattern)
  cmake_path(GET PROGRAM STEM name)
  run(2 ${ARGN})
  expect_match("${err}" "^${name}: .*${pattern}")
  expect_match("${out}" "^$")
endfunction()

include(${TESTS})
cmake_language(CALL test_${TEST})
