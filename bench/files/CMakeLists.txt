spgrad_add_bench_program(spgrad-bench-load load.cpp)

# The script fails if spgrad and SciPy disagree.
if(SPGRAD_BUILD_TESTS AND SPGRAD_PYTHON)
  add_test(NAME bench_mmread COMMAND ${SPGRAD_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/mmread.py
    $<TARGET_FILE:spgrad-bench-load> --entries 20000 --rounds 1)
  set_tests_properties(bench_mmread PROPERTIES LABELS bench)
endif()
