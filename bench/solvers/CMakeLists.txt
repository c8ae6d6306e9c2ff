# Apart from the other peers, so that spgrad-bench doesn't wait for Eigen's solvers to compile.
spgrad_add_peers(spgrad_bench_solver_peers eigen_solvers.cpp)

spgrad_add_bench_program(spgrad-bench-solvers main.cpp measurements.cpp system.cpp)
target_link_libraries(spgrad-bench-solvers PRIVATE spgrad_bench_solver_peers)
spgrad_add_bench_tests(spgrad-bench-solvers solvers)
