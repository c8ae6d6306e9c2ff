add_library(spgrad_bench_support STATIC machine.cpp matrix_files.cpp program.cpp text.cpp turns.cpp)
spgrad_configure_target(spgrad_bench_support)
target_link_libraries(spgrad_bench_support PUBLIC spgrad::spgrad fmt::fmt)
