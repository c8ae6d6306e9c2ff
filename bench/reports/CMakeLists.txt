# The reports know a run only by its JSON document, so they don't link with the library.
add_library(spgrad_bench_reports STATIC
  comparison_text.cpp csv_table.cpp html_page.cpp output_file.cpp pattern_chart.cpp publisher.cpp
  read_run.cpp record.cpp roofline_chart.cpp speedup_chart.cpp statistics.cpp summary_text.cpp
  svg.cpp text.cpp)
spgrad_configure_target(spgrad_bench_reports)
target_compile_features(spgrad_bench_reports PRIVATE cxx_std_20)
target_link_libraries(spgrad_bench_reports PRIVATE fmt::fmt nlohmann_json::nlohmann_json)
target_link_libraries(spgrad_bench_support PUBLIC spgrad_bench_reports)

if(SPGRAD_BUILD_TESTS)
  foreach(test files names comparison bad_paths bad_documents)
    add_test(NAME bench_reports_${test} COMMAND ${CMAKE_COMMAND} -DBENCH=$<TARGET_FILE:spgrad-bench>
      -DTEST=${test} -P ${CMAKE_CURRENT_SOURCE_DIR}/tests.cmake)
    set_tests_properties(bench_reports_${test} PROPERTIES LABELS bench)
  endforeach()
endif()
