spgrad_add_bench_program(spgrad-bench-memory loops.cpp memory.cpp)
spgrad_add_bench_tests(spgrad-bench-memory memory)
