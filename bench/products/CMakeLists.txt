spgrad_add_bench_library(spgrad_bench_products OBJECT
  main.cpp settings.cpp cases.cpp                                # what to run
  sources.cpp checkpoint.cpp workloads.cpp                       # on which matrices
  trial.cpp race.cpp cpu_platform.cpp spgrad_contender.cpp       # timing it
  problem.cpp reference.cpp                                      # checking it
  results.cpp ceiling.cpp portrait.cpp                           # what came of it
  json_report.cpp table_report.cpp verdict_table.cpp)            # saying so
target_compile_definitions(spgrad_bench_products PRIVATE SPGRAD_VERSION="${PROJECT_VERSION}")
target_link_libraries(spgrad_bench_products
  PRIVATE spgrad_bench_reports CLI11::CLI11 nlohmann_json::nlohmann_json)
# Neither is timed, and CLI11 and JSON are slow to optimise.
set_source_files_properties(settings.cpp json_report.cpp PROPERTIES COMPILE_OPTIONS -O0)

spgrad_add_bench_program(spgrad-bench caches.cpp peer_contender.cpp rates.cpp)
target_link_libraries(spgrad-bench
  PRIVATE spgrad_bench_products spgrad_bench_cuda spgrad_bench_peers)

# The same program without the CPU's peers, for the GPU bundle.
spgrad_add_bench_program(spgrad_bench_portable EXCLUDE_FROM_ALL no_peers.cpp)
target_link_libraries(spgrad_bench_portable PRIVATE spgrad_bench_products spgrad_bench_cuda)
set_target_properties(spgrad_bench_portable PROPERTIES
  OUTPUT_NAME spgrad-bench RUNTIME_OUTPUT_DIRECTORY portable)

spgrad_add_bench_tests(spgrad-bench
  flags json json_fields mkl_kernels table layer frozen half ceiling refusals
  checkpoint tensor_patterns npz layer_batches strategy verdicts noise pytorch_case once)
