# mmread.py runs it.
spgrad_add_bench_program(spgrad-bench-load load.cpp)
