# See Note [Native code stays apart] in ../peers/peers.hpp.
target_sources(spgrad_bench_peers PRIVATE eigen_spgemm.cpp)

spgrad_add_bench_program(spgrad-bench-spgemm spgemm.cpp)
target_link_libraries(spgrad-bench-spgemm PRIVATE spgrad_bench_peers)
spgrad_add_bench_tests(spgrad-bench-spgemm spgemm)

spgrad_add_bench_program(spgrad-bench-attention attention.cpp)
spgrad_add_bench_tests(spgrad-bench-attention attention)
