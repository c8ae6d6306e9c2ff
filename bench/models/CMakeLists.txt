spgrad_add_bench_program(spgrad-bench-models
  worker.cpp ${PROJECT_SOURCE_DIR}/examples/encoder_layer.cpp)
target_include_directories(spgrad-bench-models PRIVATE ${PROJECT_SOURCE_DIR}/examples)
spgrad_add_bench_tests(spgrad-bench-models models)
