# The examples of the C API. Each checks its own results.
enable_language(C)
spgrad_add_c_program(c_api c_api.c)

if(NOT SPGRAD_BUILD_TESTS)
  return()
endif()

spgrad_add_example_test(c_api c_api)
# Python can load only a shared library, and only one that needs no sanitizer's runtime.
if(SPGRAD_PYTHON AND BUILD_SHARED_LIBS AND NOT SPGRAD_SANITIZE)
  add_test(NAME example_c_api_ctypes
    COMMAND ${SPGRAD_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/c_api_ctypes.py $<TARGET_FILE:spgrad>)
else()
  add_test(NAME example_c_api_ctypes COMMAND ${CMAKE_COMMAND} -E echo
    "Skipped: it needs SPGRAD_PYTHON, and a shared library without sanitizers")
endif()
set_tests_properties(example_c_api_ctypes PROPERTIES
  LABELS examples SKIP_REGULAR_EXPRESSION "Skipped: ")
