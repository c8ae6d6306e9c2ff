spgrad_add_bench_program(spgrad-bench-serving serving.cpp)
target_link_libraries(spgrad-bench-serving PRIVATE Threads::Threads)
spgrad_add_bench_tests(spgrad-bench-serving serving)
