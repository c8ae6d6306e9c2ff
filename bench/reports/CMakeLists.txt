# The reports know a run only by its JSON document.
spgrad_add_bench_library(spgrad_bench_reports STATIC
  comparison_text.cpp csv_table.cpp html_page.cpp output_file.cpp pattern_chart.cpp publisher.cpp
  read_run.cpp record.cpp roofline_chart.cpp speedup_chart.cpp statistics.cpp summary_text.cpp
  svg.cpp)
target_link_libraries(spgrad_bench_reports PRIVATE nlohmann_json::nlohmann_json)
# Nothing here is timed, and JSON is slow to optimise.
target_compile_options(spgrad_bench_reports PRIVATE -O0)

spgrad_add_bench_tests(spgrad-bench
  reports notes chart_panels odd_names comparison earlier_release bad_paths bad_documents)
