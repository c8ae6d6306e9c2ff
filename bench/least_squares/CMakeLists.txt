spgrad_add_bench_program(spgrad-bench-lstsq time_lstsq.cpp)

# The script fails if spgrad misses the known answer.
if(SPGRAD_BUILD_TESTS AND SPGRAD_PYTHON)
  add_test(NAME bench_lstsq COMMAND ${SPGRAD_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/lsmr.py
    $<TARGET_FILE:spgrad-bench-lstsq> --rows 2000)
  set_tests_properties(bench_lstsq PROPERTIES LABELS bench)
endif()
